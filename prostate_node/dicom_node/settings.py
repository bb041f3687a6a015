"""`node.toml`. Any key can also come from the environment, which wins."""

import tomllib
from ipaddress import ip_address
from pathlib import Path, PurePath
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice
from prostate_node.pipeline.errors import UsageError
from prostate_node.reporting.names import DEFAULT_KINDS, Kind, series_of


def _ae_title(text: str) -> str:
    title = text.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError(f"{text!r} is not an AE title: 1 to 16 ASCII characters, no backslash")
    return title


AETitle = Annotated[str, AfterValidator(_ae_title)]
AnyCaseKind = Annotated[Kind, BeforeValidator(lambda name: str(name).strip().lower())]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Caller(Section):
    ae_title: AETitle
    addresses: tuple[IPvAnyNetwork, ...] = ()

    def is_at(self, address: str) -> bool:
        return not self.addresses or any(ip_address(address) in net for net in self.addresses)


class ListenerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(11112, ge=0, le=65535)
    ae_title: AETitle = "PROSTATE_AI"
    callers: tuple[Caller, ...] = Field(min_length=1)


class StudySettings(Section):
    quiet_s: float = Field(30, ge=0)
    analysis_timeout_s: float = Field(600, gt=0)


class Destination(Section):
    name: str = Field(min_length=1)
    ae_title: AETitle
    host: str = Field(min_length=1)
    port: int = Field(ge=1, le=65535)
    results: tuple[AnyCaseKind, ...] = Field(DEFAULT_KINDS, min_length=1)
    withdraw: bool = False
    """Whether results that a newer revision replaces are withdrawn by a rejection note."""

    def wants(self, file: str) -> bool:
        return series_of(PurePath(file)).kind in (None, *self.results)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PROSTATE_NODE_", env_nested_delimiter="__", extra="forbid"
    )

    data_dir: Path = Path("data")
    bundle: Path | None = None
    listener: ListenerSettings
    studies: StudySettings = StudySettings()
    series: SeriesChoice = AUTOMATIC
    destinations: tuple[Destination, ...] = ()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [destination.name for destination in self.destinations]
        if len(set(names)) < len(names):
            raise ValueError(f"each destination needs a name of its own, not {names}")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(path: Path) -> Settings:
    """Folders are relative to the file, so that it means the same from any working directory."""
    try:
        settings = Settings(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ")
            for fault in error.errors()
        )
        raise UsageError("\n  ".join([f"{path} has wrong settings:", *faults])) from error
    except (OSError, UnicodeError, tomllib.TOMLDecodeError, SettingsError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 TOML: {error}") from error
    home = path.resolve().parent
    settings.data_dir = home / settings.data_dir.expanduser()
    settings.bundle = settings.bundle and home / settings.bundle.expanduser()
    return settings
