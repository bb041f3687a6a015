"""Completeness, routing, retention, storage commitment, pulls and workers."""

import time

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    for column in (
        sa.Column("images", sa.Integer, nullable=False, server_default="0"),
        sa.Column("senders", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("priority", sa.Integer, nullable=False, server_default="1"),
        sa.Column("quiet_since", sa.Double, nullable=False, server_default="0"),
        sa.Column("crashes", sa.Integer, nullable=False, server_default="0"),
        sa.Column("waiting_for", sa.String),
        sa.Column("pulled", sa.String),
        sa.Column("revision", sa.Integer, nullable=False, server_default="0"),
        sa.Column("settled_at", sa.Double),
    ):
        op.add_column("studies", column)
    for flag in ("busy", "final", "asked", "purged"):
        op.add_column(
            "studies", sa.Column(flag, sa.Boolean, nullable=False, server_default=sa.false())
        )
    for name in ("changed_at", "busy", "settled_at"):
        op.create_index(f"ix_studies_{name}", "studies", [name])
    # Retention counts from now, so that the first start deletes nothing.
    op.execute(
        sa.text(
            "UPDATE studies SET busy = queued > analysed, settled_at = :now, revision = "
            "(SELECT coalesce(max(revision), 0) FROM outbox WHERE outbox.study = studies.key)"
        ).bindparams(now=time.time())
    )

    op.add_column("outbox", sa.Column("priority", sa.Integer, nullable=False, server_default="1"))
    op.add_column("outbox", sa.Column("transaction_uid", sa.String))
    op.add_column("outbox", sa.Column("instance_uid", sa.String))
    op.create_index("ix_outbox_transaction_uid", "outbox", ["transaction_uid"])

    op.create_table(
        "pulls",
        sa.Column("study", sa.String, sa.ForeignKey("studies.key"), primary_key=True),
        sa.Column("study_uid", sa.String, nullable=False),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("backlog", sa.Boolean, nullable=False),
        sa.Column("requested_at", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("error", sa.String),
    )
    op.create_index("ix_pulls_order", "pulls", ["source", "backlog", "requested_at"])
    op.create_table(
        "workers",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
    op.create_table("folder", sa.Column("id", sa.String, primary_key=True))
