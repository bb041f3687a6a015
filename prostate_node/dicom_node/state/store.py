"""All of a node's state, opened together."""

import time
from collections.abc import Callable

from prostate_node.dicom_node.settings import Settings
from prostate_node.dicom_node.state.audit import Audit
from prostate_node.dicom_node.state.credentials import Credentials
from prostate_node.dicom_node.state.database import Database
from prostate_node.dicom_node.state.facts import Facts
from prostate_node.dicom_node.state.outbox import Outbox
from prostate_node.dicom_node.state.policies import Policies
from prostate_node.dicom_node.state.pulls import Pulls
from prostate_node.dicom_node.state.spool import Spool
from prostate_node.dicom_node.state.studies import StudyRepository
from prostate_node.dicom_node.state.tallies import Tallies
from prostate_node.dicom_node.state.timeline import Timeline


class Store:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.spool = Spool(settings.data_dir, settings.limits.free_disk_mb)
        self.audit = Audit(settings.data_dir)
        self.database = Database(settings.data_dir, settings.database_url, clock)
        self.studies = StudyRepository(self.database)
        self.outbox = Outbox(self.database)
        self.pulls = Pulls(self.database)
        self.facts = Facts(self.database)
        self.policies = Policies(self.database)
        self.timeline = Timeline(self.database)
        self.tallies = Tallies(self.database)
        self.credentials = Credentials(self.database)

    def close(self) -> None:
        self.database.close()
