"""A study's PSA, and the revision of each result."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _add("studies", sa.Column("psa_ng_ml", sa.Double))
    _add("outbox", sa.Column("revision", sa.Integer, nullable=False, server_default="1"))
    _add("outbox", sa.Column("to_withdraw", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("ix_outbox_to_withdraw", "outbox", ["to_withdraw"], if_not_exists=True)


def _add(table: str, column: sa.Column[Any]) -> None:
    """Unless a start that was cut short has added it already."""
    if column.name not in {each["name"] for each in sa.inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, column)
