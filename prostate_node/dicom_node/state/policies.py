"""The node's policy, where its workers can read it."""

from sqlalchemy.orm import Session

from prostate_node.dicom_node.settings import Policy, Route
from prostate_node.dicom_node.state.database import Database
from prostate_node.dicom_node.state.tables import PolicyRow


def current_routes(session: Session) -> tuple[Route, ...]:
    row = session.get(PolicyRow, 1)
    return Policy.model_validate_json(row.json).routes if row else ()


class Policies:
    def __init__(self, database: Database) -> None:
        self._session = database.session

    def publish(self, policy: Policy) -> None:
        """A destination is written as the `Route` that it is, so without address or password."""
        with self._session() as session:
            session.merge(PolicyRow(id=1, json=policy.model_dump_json()))

    def routes(self) -> tuple[Route, ...]:
        with self._session() as session:
            return current_routes(session)

    def current(self) -> Policy:
        with self._session() as session:
            return Policy.model_validate_json(session.get_one(PolicyRow, 1).json)
