"""The node's policy, where its workers can read it."""

from prostate_node.dicom_node.settings import Policy
from prostate_node.dicom_node.state.database import Database
from prostate_node.dicom_node.state.tables import PolicyRow


class Policies:
    def __init__(self, database: Database) -> None:
        self._session = database.session

    def publish(self, policy: Policy) -> None:
        """A destination is written as the `Route` that it is, so without address or password."""
        with self._session() as session:
            session.merge(PolicyRow(id=1, json=policy.model_dump_json()))

    def current(self) -> Policy:
        with self._session() as session:
            return Policy.model_validate_json(session.get_one(PolicyRow, 1).json)
