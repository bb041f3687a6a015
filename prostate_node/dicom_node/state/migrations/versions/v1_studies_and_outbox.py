"""Studies and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    # sqlite3 commits each of these by itself, so a start that was cut short must be repeatable.
    op.create_table(
        "studies",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("changes", sa.Integer, nullable=False),
        sa.Column("queued", sa.Integer, nullable=False),
        sa.Column("analysed", sa.Integer, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double),
        sa.Column("choice", sa.JSON, nullable=False),
        sa.Column("outcome", sa.String),
        sa.Column("reason", sa.String),
        sa.Column("fingerprint", sa.String),
        sa.Column("results", sa.String),
        if_not_exists=True,
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study", sa.String, sa.ForeignKey("studies.key"), nullable=False),
        sa.Column("destination", sa.String, nullable=False),
        sa.Column("file", sa.String, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double),
        sa.Column("error", sa.String),
        if_not_exists=True,
    )
    op.create_index("ix_studies_due_at", "studies", ["due_at"], if_not_exists=True)
    op.create_index("ix_outbox_study", "outbox", ["study"], if_not_exists=True)
    op.create_index("ix_outbox_due", "outbox", ["destination", "due_at"], if_not_exists=True)
