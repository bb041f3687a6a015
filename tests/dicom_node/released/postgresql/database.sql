SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA dbos;
CREATE FUNCTION dbos.enqueue_workflow(workflow_name text, queue_name text, positional_args json[] DEFAULT ARRAY[]::json[], named_args json DEFAULT '{}'::json, class_name text DEFAULT NULL::text, config_name text DEFAULT NULL::text, workflow_id text DEFAULT NULL::text, app_version text DEFAULT NULL::text, timeout_ms bigint DEFAULT NULL::bigint, deadline_epoch_ms bigint DEFAULT NULL::bigint, deduplication_id text DEFAULT NULL::text, priority integer DEFAULT NULL::integer, queue_partition_key text DEFAULT NULL::text, authenticated_user text DEFAULT NULL::text, authenticated_roles text DEFAULT NULL::text, delay_until_epoch_ms bigint DEFAULT NULL::bigint, application_name text DEFAULT NULL::text, object_name text DEFAULT NULL::text, object_id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_workflow_id TEXT;
    v_serialized_inputs TEXT;
    v_owner_xid TEXT;
    v_recovery_attempts INT4 := 0;
    v_priority INT4;
    v_status TEXT;
BEGIN
    -- Validate required parameters
    IF workflow_name IS NULL OR workflow_name = '' THEN
        RAISE EXCEPTION 'Workflow name cannot be null or empty';
    END IF;
    IF queue_name IS NULL OR queue_name = '' THEN
        RAISE EXCEPTION 'Queue name cannot be null or empty';
    END IF;
    IF named_args IS NOT NULL AND jsonb_typeof(named_args::jsonb) != 'object' THEN
        RAISE EXCEPTION 'Named args must be a JSON object';
    END IF;
    IF workflow_id IS NOT NULL AND workflow_id = '' THEN
        RAISE EXCEPTION 'Workflow ID cannot be an empty string if provided.';
    END IF;
    IF delay_until_epoch_ms IS NOT NULL AND delay_until_epoch_ms < 0 THEN
        RAISE EXCEPTION 'delay_until_epoch_ms must be >= 0';
    END IF;
    IF (object_name IS NULL) != (object_id IS NULL) THEN
        RAISE EXCEPTION 'object_name and object_id must be given together';
    END IF;
    IF object_name = '' OR object_id = '' THEN
        RAISE EXCEPTION 'object_name and object_id cannot be empty strings';
    END IF;
    IF object_name IS NOT NULL AND (class_name IS NOT NULL OR config_name IS NOT NULL) THEN
        RAISE EXCEPTION 'object_name and object_id cannot be combined with class_name or config_name';
    END IF;
    v_workflow_id := COALESCE(workflow_id, gen_random_uuid()::TEXT);
    v_owner_xid := gen_random_uuid()::TEXT;
    v_priority := COALESCE(priority, 0);
    v_serialized_inputs := json_build_object(
        'positionalArgs', positional_args,
        'namedArgs', named_args
    )::TEXT;
    v_status := CASE WHEN delay_until_epoch_ms IS NULL THEN 'ENQUEUED' ELSE 'DELAYED' END;
    INSERT INTO "dbos".workflow_status (
        workflow_uuid, status,
        name, class_name, config_name,
        queue_name, deduplication_id, priority, queue_partition_key,
        application_version,
        recovery_attempts,
        workflow_timeout_ms, workflow_deadline_epoch_ms,
        parent_workflow_id, owner_xid, serialization,
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    ) VALUES (
        v_workflow_id, v_status,
        workflow_name, class_name, config_name,
        queue_name, deduplication_id, v_priority, queue_partition_key,
        app_version,
        v_recovery_attempts,
        timeout_ms, deadline_epoch_ms,
        NULL, v_owner_xid, 'portable_json',
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    )
    ON CONFLICT (workflow_uuid)
    DO UPDATE SET
        updated_at = EXCLUDED.updated_at;
    INSERT INTO "dbos".workflow_input (
        workflow_uuid, inputs
    ) VALUES (
        v_workflow_id, v_serialized_inputs
    )
    ON CONFLICT (workflow_uuid) DO NOTHING;
    RETURN v_workflow_id;
EXCEPTION
    WHEN unique_violation THEN
        RAISE EXCEPTION 'DBOS queue duplicated'
            USING DETAIL = format('Workflow %s with queue %s and deduplication ID %s already exists', v_workflow_id, queue_name, deduplication_id),
                ERRCODE = 'unique_violation';
END;
$$;
CREATE FUNCTION dbos.notifications_function() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    payload text := NEW.destination_uuid || '::' || NEW.topic;
BEGIN
    PERFORM pg_notify('dbos_notifications_channel', payload);
    RETURN NEW;
END;
$$;
CREATE FUNCTION dbos.send_message(destination_id text, message json, topic text DEFAULT NULL::text, message_id text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_topic TEXT := COALESCE(topic, '__null__topic__');
    v_message_id TEXT := COALESCE(message_id, gen_random_uuid()::TEXT);
BEGIN
    INSERT INTO "dbos".notifications (
        destination_uuid, topic, message, message_uuid, serialization
    ) VALUES (
        destination_id, v_topic, message, v_message_id, 'portable_json'
    )
    ON CONFLICT (message_uuid) DO NOTHING;
    UPDATE "dbos".workflow_status
    -- Status is tested in SET, not WHERE, so the planner cannot scan idx_workflow_status_suspended.
    SET delay_until_epoch_ms = CASE WHEN status = 'SUSPENDED' THEN 0 ELSE delay_until_epoch_ms END
    WHERE workflow_uuid = destination_id
        AND suspend_key = v_topic;
EXCEPTION
    WHEN foreign_key_violation THEN
        RAISE EXCEPTION 'DBOS non-existent workflow'
            USING DETAIL = format('Destination workflow %s does not exist', destination_id),
                ERRCODE = 'foreign_key_violation';
END;
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE dbos.application_versions (
    version_id text NOT NULL,
    version_name text NOT NULL,
    version_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text
);
CREATE TABLE dbos.dbos_migrations (
    version bigint NOT NULL
);
CREATE TABLE dbos.durable_object_state (
    application_name text NOT NULL,
    object_name text NOT NULL,
    object_id text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.event_dispatch_kv (
    service_name text NOT NULL,
    workflow_fn_name text NOT NULL,
    key text NOT NULL,
    value text,
    update_seq numeric(38,0),
    update_time numeric(38,15)
);
CREATE TABLE dbos.external_objects (
    object_key text NOT NULL,
    store_id text NOT NULL,
    workflow_uuid text NOT NULL,
    created_at bigint NOT NULL
);
CREATE TABLE dbos.notifications (
    message_uuid text DEFAULT gen_random_uuid() NOT NULL,
    destination_uuid text NOT NULL,
    topic text,
    message text NOT NULL,
    created_at_epoch_ms bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    serialization text,
    consumed boolean DEFAULT false NOT NULL,
    consumed_by_function_id integer
);
CREATE TABLE dbos.operation_outputs (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    function_name text DEFAULT ''::text NOT NULL,
    output text,
    error text,
    child_workflow_id text,
    started_at_epoch_ms bigint,
    completed_at_epoch_ms bigint,
    serialization text,
    application_name text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.queues (
    queue_id text DEFAULT (gen_random_uuid())::text NOT NULL,
    name text NOT NULL,
    concurrency integer,
    worker_concurrency integer,
    rate_limit_max integer,
    rate_limit_period_sec double precision,
    priority_enabled boolean DEFAULT false NOT NULL,
    partition_queue boolean DEFAULT false NOT NULL,
    polling_interval_sec double precision DEFAULT 1.0 NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text,
    partition_concurrency integer,
    partition_worker_concurrency integer,
    partition_rate_limit_max integer,
    partition_rate_limit_period_sec double precision
);
CREATE TABLE dbos.streams (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    "offset" integer NOT NULL,
    function_id integer DEFAULT 0 NOT NULL,
    serialization text
);
CREATE TABLE dbos.workflow_events (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);
CREATE TABLE dbos.workflow_events_history (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);
CREATE TABLE dbos.workflow_input (
    workflow_uuid text NOT NULL,
    inputs text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.workflow_output (
    workflow_uuid text NOT NULL,
    output text,
    error text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);
CREATE TABLE dbos.workflow_schedules (
    schedule_id text NOT NULL,
    schedule_name text NOT NULL,
    workflow_name text NOT NULL,
    workflow_class_name text,
    schedule text NOT NULL,
    status text DEFAULT 'ACTIVE'::text NOT NULL,
    context text NOT NULL,
    last_fired_at text,
    automatic_backfill boolean DEFAULT false NOT NULL,
    cron_timezone text,
    queue_name text,
    application_name text,
    object_name text,
    object_id text,
    queue_partition_key text
);
CREATE TABLE dbos.workflow_status (
    workflow_uuid text NOT NULL,
    status text,
    name text,
    authenticated_user text,
    assumed_role text,
    authenticated_roles text,
    request text,
    output text,
    error text,
    executor_id text,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    application_version text,
    application_id text,
    class_name character varying(255) DEFAULT NULL::character varying,
    config_name character varying(255) DEFAULT NULL::character varying,
    recovery_attempts bigint DEFAULT 0,
    queue_name text,
    workflow_timeout_ms bigint,
    workflow_deadline_epoch_ms bigint,
    inputs text,
    started_at_epoch_ms bigint,
    deduplication_id text,
    priority integer DEFAULT 0 NOT NULL,
    queue_partition_key text,
    forked_from text,
    owner_xid text,
    parent_workflow_id text,
    serialization text,
    delay_until_epoch_ms bigint,
    was_forked_from boolean DEFAULT false NOT NULL,
    rate_limited boolean DEFAULT false NOT NULL,
    completed_at bigint,
    attributes jsonb,
    schedule_name text,
    debounce_deadline_epoch_ms bigint,
    is_debounced boolean DEFAULT false NOT NULL,
    application_name text,
    creator_xid text,
    suspend_key text,
    archive_pending boolean,
    result_waiter_ids text[],
    object_name text,
    object_id text
);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.credentials (
    kind character varying NOT NULL,
    name character varying NOT NULL,
    digest character varying NOT NULL
);
CREATE TABLE public.events (
    id integer NOT NULL,
    study character varying NOT NULL,
    at double precision NOT NULL,
    text character varying NOT NULL
);
CREATE SEQUENCE public.events_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.events_id_seq OWNED BY public.events.id;
CREATE TABLE public.folder (
    id character varying NOT NULL
);
CREATE TABLE public.outbox (
    id integer NOT NULL,
    study character varying NOT NULL,
    destination character varying NOT NULL,
    file character varying NOT NULL,
    attempts integer NOT NULL,
    due_at double precision,
    error character varying,
    revision integer DEFAULT 1 NOT NULL,
    to_withdraw boolean DEFAULT false NOT NULL,
    priority integer DEFAULT 1 NOT NULL,
    transaction_uid character varying,
    instance_uid character varying
);
CREATE SEQUENCE public.outbox_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.outbox_id_seq OWNED BY public.outbox.id;
CREATE TABLE public.policy (
    id integer NOT NULL,
    json character varying NOT NULL
);
CREATE SEQUENCE public.policy_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.policy_id_seq OWNED BY public.policy.id;
CREATE TABLE public.pulls (
    study character varying NOT NULL,
    study_uid character varying NOT NULL,
    source character varying NOT NULL,
    backlog boolean NOT NULL,
    requested_at double precision NOT NULL,
    due_at double precision NOT NULL,
    attempts integer NOT NULL,
    error character varying
);
CREATE TABLE public.studies (
    key character varying NOT NULL,
    changes integer NOT NULL,
    queued integer NOT NULL,
    analysed integer NOT NULL,
    changed_at double precision NOT NULL,
    due_at double precision,
    choice json NOT NULL,
    outcome character varying,
    reason character varying,
    fingerprint character varying,
    results character varying,
    psa_ng_ml double precision,
    images integer DEFAULT 0 NOT NULL,
    senders json DEFAULT '[]'::json NOT NULL,
    priority integer DEFAULT 1 NOT NULL,
    quiet_since double precision DEFAULT '0'::double precision NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    waiting_for character varying,
    pulled character varying,
    revision integer DEFAULT 0 NOT NULL,
    settled_at double precision,
    busy boolean DEFAULT false NOT NULL,
    final boolean DEFAULT false NOT NULL,
    asked boolean DEFAULT false NOT NULL,
    purged boolean DEFAULT false NOT NULL,
    entered_at double precision,
    identity json,
    search character varying
);
CREATE TABLE public.tallies (
    name character varying NOT NULL,
    label character varying NOT NULL,
    count integer NOT NULL,
    total double precision NOT NULL
);
CREATE TABLE public.workers (
    name character varying NOT NULL,
    seen_at double precision NOT NULL
);
ALTER TABLE ONLY public.events ALTER COLUMN id SET DEFAULT nextval('public.events_id_seq'::regclass);
ALTER TABLE ONLY public.outbox ALTER COLUMN id SET DEFAULT nextval('public.outbox_id_seq'::regclass);
ALTER TABLE ONLY public.policy ALTER COLUMN id SET DEFAULT nextval('public.policy_id_seq'::regclass);
INSERT INTO dbos.application_versions VALUES ('aefa9fc0-26d9-48df-81b5-57761c98c4da', '1', 1799071134724, 1799071134724, 'prostate-node');
INSERT INTO dbos.dbos_migrations VALUES (142);
INSERT INTO dbos.queues VALUES ('940ea237-7e19-4d96-9155-9acbe56557c2', 'analyses', NULL, 1, NULL, NULL, true, false, 0.1, 1799071134748, 1799071149865, 'prostate-node', NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_input VALUES ('f9cd8e3f86e352997910-110', '{"namedArgs":{},"positionalArgs":["f9cd8e3f86e352997910",110]}', 1799071150895);
INSERT INTO dbos.workflow_input VALUES ('bf0464de4b08aa86426b-110', '{"namedArgs":{},"positionalArgs":["bf0464de4b08aa86426b",110]}', 1799071152643);
INSERT INTO dbos.workflow_status VALUES ('f9cd8e3f86e352997910-110', 'PENDING', 'study', NULL, NULL, NULL, NULL, NULL, NULL, 'node', 1799071150895, 1799071150943, '1', '', NULL, NULL, 1, 'analyses', NULL, NULL, NULL, 1799071150943, NULL, 2, NULL, NULL, 'e62421f5-787f-4fbd-9552-02d5c1ac62c9', NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'prostate-node', '57ad9400-911b-4af0-8ed5-b0c152fd8657', NULL, NULL, NULL, NULL, NULL);
INSERT INTO dbos.workflow_status VALUES ('bf0464de4b08aa86426b-110', 'ENQUEUED', 'study', NULL, NULL, NULL, NULL, NULL, NULL, 'node', 1799071152642, 1799071152642, '1', '', NULL, NULL, 0, 'analyses', NULL, NULL, NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, 'portable_json', NULL, false, false, NULL, 'null', NULL, NULL, false, 'prostate-node', '2103bdd5-5b33-40ef-9722-a718851a4a6d', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.alembic_version VALUES ('4');
INSERT INTO public.credentials VALUES ('password', 'admin', '4800d1caa9041d6837d8ba136c9eec2c199d03aff16f8f87d0e841b88843e6fe');
INSERT INTO public.credentials VALUES ('token', 'ris', '58202a99b796276694773ea51797e00749887c9e8d00500a660268a84b2cd33b');
INSERT INTO public.events VALUES (3, 'f419eae13bf75cfe3acb', 1799071142.657165, 'token ris uploaded it');
INSERT INTO public.events VALUES (4, 'f419eae13bf75cfe3acb', 1799071144.147972, 'complete');
INSERT INTO public.events VALUES (5, 'e2e76a3c088faee6718b', 1799071145.3134038, 'admin had it run again with a PSA');
INSERT INTO public.events VALUES (6, 'e2e76a3c088faee6718b', 1799071146.4656787, 'complete');
INSERT INTO public.events VALUES (7, 'e2e76a3c088faee6718b', 1799071146.7415292, '4 results not delivered to pacs: no association with 127.0.0.1:38331');
INSERT INTO public.events VALUES (8, 'e2e76a3c088faee6718b', 1799071148.00747, '4 results not delivered to pacs: no association with 127.0.0.1:38331');
INSERT INTO public.folder VALUES ('5b8e3a99ee144afb9b1c48b61201662e');
INSERT INTO public.outbox VALUES (5, 'e2e76a3c088faee6718b', 'pacs', 'results/e2e76a3c088faee6718b/3eaf0d469993/gland.dcm', 0, 1799071147.8868434, 'no association with 127.0.0.1:38331', 1, false, 1, NULL, NULL);
INSERT INTO public.outbox VALUES (6, 'e2e76a3c088faee6718b', 'pacs', 'results/e2e76a3c088faee6718b/3eaf0d469993/zones.dcm', 0, 1799071147.8868434, 'no association with 127.0.0.1:38331', 1, false, 1, NULL, NULL);
INSERT INTO public.outbox VALUES (7, 'e2e76a3c088faee6718b', 'pacs', 'results/e2e76a3c088faee6718b/3eaf0d469993/lesions.dcm', 0, 1799071147.8868434, 'no association with 127.0.0.1:38331', 1, false, 1, NULL, NULL);
INSERT INTO public.outbox VALUES (8, 'e2e76a3c088faee6718b', 'pacs', 'results/e2e76a3c088faee6718b/3eaf0d469993/report.dcm', 0, 1799071147.8868434, 'no association with 127.0.0.1:38331', 1, false, 1, NULL, NULL);
INSERT INTO public.policy VALUES (1, '{"studies":{"quiet_s":0.3,"substitutes_s":120.0,"deadline_s":1800.0,"analysis_timeout_s":600.0},"series":{"t2":null,"adc":null,"high_b":null},"routes":[{"name":"pacs","results":["seg","sr"],"callers":[],"withdraw":false}]}');
INSERT INTO public.studies VALUES ('fc2e4c1a4faac5ea771c', 110, 110, 110, 1799071135.9299865, NULL, '{}', 'complete', NULL, '0294844fcfd019ec3afd', NULL, NULL, 0, '["PACS"]', 2, 1799071135.9299865, 0, NULL, NULL, 1, NULL, false, false, false, true, 1799071135.6408992, NULL, NULL);
INSERT INTO public.studies VALUES ('f419eae13bf75cfe3acb', 110, 110, 110, 1799071142.6499586, NULL, '{}', 'complete', NULL, '95c8aaf97a00491f6646', 'results/f419eae13bf75cfe3acb/7a2db65bfc05', NULL, 110, '["(console upload)"]', 2, 1799071142.6499586, 0, NULL, NULL, 1, 1799071144.1452887, false, true, false, false, 1799071142.3724444, '{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}', 'synthetic phantom phantom  20000101 synthetic prostate phantom');
INSERT INTO public.studies VALUES ('e2e76a3c088faee6718b', 111, 111, 111, 1799071144.5516813, NULL, '{}', 'complete', NULL, '955a5d05c660b143127b', 'results/e2e76a3c088faee6718b/3eaf0d469993', 6.5, 110, '["PACS"]', 1, 1799071144.5516813, 0, NULL, NULL, 1, 1799071146.460002, false, true, false, false, 1799071144.239063, '{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}', 'synthetic phantom phantom  20000101 synthetic prostate phantom');
INSERT INTO public.studies VALUES ('f9cd8e3f86e352997910', 110, 110, 0, 1799071150.5402126, NULL, '{}', NULL, NULL, NULL, NULL, NULL, 110, '["PACS"]', 2, 1799071150.5402126, 0, NULL, NULL, 0, NULL, true, false, false, false, 1799071150.2756093, '{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}', 'synthetic phantom phantom  20000101 synthetic prostate phantom');
INSERT INTO public.studies VALUES ('bf0464de4b08aa86426b', 110, 110, 0, 1799071152.2551157, NULL, '{}', NULL, NULL, NULL, NULL, NULL, 110, '["PACS"]', 2, 1799071152.2551157, 0, NULL, NULL, 0, NULL, true, false, false, false, 1799071151.960524, '{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}', 'synthetic phantom phantom  20000101 synthetic prostate phantom');
INSERT INTO public.tallies VALUES ('delivered', 'pacs', 1, 4);
INSERT INTO public.tallies VALUES ('stages', 'delivery', 1, 0.07342582599994785);
INSERT INTO public.tallies VALUES ('stages', 'waiting', 2, 0.5556983947753906);
INSERT INTO public.tallies VALUES ('outcomes', 'complete', 3, 3);
INSERT INTO public.tallies VALUES ('stages', 'analysis', 3, 1.728);
INSERT INTO public.tallies VALUES ('stages', 'writing', 3, 1.778);
INSERT INTO public.tallies VALUES ('not delivered', 'pacs', 2, 8);
INSERT INTO public.workers VALUES ('node', 1799071149.8286278);
SELECT pg_catalog.setval('public.events_id_seq', 8, true);
SELECT pg_catalog.setval('public.outbox_id_seq', 8, true);
SELECT pg_catalog.setval('public.policy_id_seq', 1, false);
ALTER TABLE ONLY dbos.application_versions
    ADD CONSTRAINT application_versions_pkey PRIMARY KEY (version_id);
ALTER TABLE ONLY dbos.application_versions
    ADD CONSTRAINT application_versions_version_name_key UNIQUE (version_name);
ALTER TABLE ONLY dbos.dbos_migrations
    ADD CONSTRAINT dbos_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY dbos.durable_object_state
    ADD CONSTRAINT durable_object_state_pkey PRIMARY KEY (application_name, object_name, object_id, key);
ALTER TABLE ONLY dbos.event_dispatch_kv
    ADD CONSTRAINT event_dispatch_kv_pkey PRIMARY KEY (service_name, workflow_fn_name, key);
ALTER TABLE ONLY dbos.external_objects
    ADD CONSTRAINT external_objects_pkey PRIMARY KEY (store_id, object_key);
ALTER TABLE ONLY dbos.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (message_uuid);
ALTER TABLE ONLY dbos.operation_outputs
    ADD CONSTRAINT operation_outputs_pkey PRIMARY KEY (workflow_uuid, function_id);
ALTER TABLE ONLY dbos.queues
    ADD CONSTRAINT queues_name_key UNIQUE (name);
ALTER TABLE ONLY dbos.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (queue_id);
ALTER TABLE ONLY dbos.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (workflow_uuid, key, "offset");
ALTER TABLE ONLY dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_pkey PRIMARY KEY (workflow_uuid, function_id, key);
ALTER TABLE ONLY dbos.workflow_events
    ADD CONSTRAINT workflow_events_pkey PRIMARY KEY (workflow_uuid, key);
ALTER TABLE ONLY dbos.workflow_input
    ADD CONSTRAINT workflow_input_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY dbos.workflow_output
    ADD CONSTRAINT workflow_output_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_pkey PRIMARY KEY (schedule_id);
ALTER TABLE ONLY dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_schedule_name_key UNIQUE (schedule_name);
ALTER TABLE ONLY dbos.workflow_status
    ADD CONSTRAINT workflow_status_pkey PRIMARY KEY (workflow_uuid);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (kind, name);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.folder
    ADD CONSTRAINT folder_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.policy
    ADD CONSTRAINT policy_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pulls
    ADD CONSTRAINT pulls_pkey PRIMARY KEY (study);
ALTER TABLE ONLY public.studies
    ADD CONSTRAINT studies_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (name, label);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (name);
CREATE INDEX idx_application_versions_owner_timestamp ON dbos.application_versions USING btree (application_name, version_timestamp DESC);
CREATE INDEX idx_application_versions_timestamp ON dbos.application_versions USING btree (version_timestamp DESC);
CREATE INDEX idx_external_objects_store_created_at ON dbos.external_objects USING btree (store_id, created_at);
CREATE INDEX idx_operation_outputs_completed_at_function_name_v2 ON dbos.operation_outputs USING btree (completed_at_epoch_ms, function_name) INCLUDE (application_name);
CREATE INDEX idx_operation_outputs_retention ON dbos.operation_outputs USING btree (retention_timestamp);
CREATE INDEX idx_workflow_input_retention ON dbos.workflow_input USING btree (retention_timestamp);
CREATE INDEX idx_workflow_output_retention ON dbos.workflow_output USING btree (retention_timestamp);
CREATE INDEX idx_workflow_status_archive_pending ON dbos.workflow_status USING btree (application_name, completed_at, workflow_uuid) WHERE (archive_pending IS TRUE);
CREATE INDEX idx_workflow_status_attributes ON dbos.workflow_status USING gin (attributes) WHERE (attributes IS NOT NULL);
CREATE INDEX idx_workflow_status_completed_at ON dbos.workflow_status USING btree (completed_at) WHERE (completed_at IS NOT NULL);
CREATE INDEX idx_workflow_status_deadline_v2 ON dbos.workflow_status USING btree (workflow_deadline_epoch_ms) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text, 'DELAYED'::text, 'SUSPENDED'::text])) AND (workflow_deadline_epoch_ms IS NOT NULL));
CREATE INDEX idx_workflow_status_delayed ON dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'DELAYED'::text);
CREATE INDEX idx_workflow_status_failed ON dbos.workflow_status USING btree (status, created_at) WHERE (status = ANY (ARRAY['ERROR'::text, 'CANCELLED'::text, 'MAX_RECOVERY_ATTEMPTS_EXCEEDED'::text]));
CREATE INDEX idx_workflow_status_forked_from ON dbos.workflow_status USING btree (forked_from) WHERE (forked_from IS NOT NULL);
CREATE INDEX idx_workflow_status_in_flight_v2 ON dbos.workflow_status USING btree (queue_name, status, priority, created_at) INCLUDE (application_name) WHERE (status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text]));
CREATE INDEX idx_workflow_status_object ON dbos.workflow_status USING btree (object_name, created_at) INCLUDE (application_name) WHERE (object_name IS NOT NULL);
CREATE INDEX idx_workflow_status_object_id ON dbos.workflow_status USING btree (object_id, created_at) INCLUDE (application_name) WHERE (object_id IS NOT NULL);
CREATE INDEX idx_workflow_status_parent_workflow_id ON dbos.workflow_status USING btree (parent_workflow_id) WHERE (parent_workflow_id IS NOT NULL);
CREATE INDEX idx_workflow_status_partition_dequeue_v3 ON dbos.workflow_status USING btree (queue_name, status, queue_partition_key, priority, created_at, workflow_uuid) INCLUDE (application_name) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text])) AND (queue_partition_key IS NOT NULL));
CREATE INDEX idx_workflow_status_pending ON dbos.workflow_status USING btree (created_at) WHERE (status = 'PENDING'::text);
CREATE INDEX idx_workflow_status_rate_limited ON dbos.workflow_status USING btree (queue_name, started_at_epoch_ms) WHERE (rate_limited = true);
CREATE INDEX idx_workflow_status_schedule_name ON dbos.workflow_status USING btree (schedule_name) WHERE (schedule_name IS NOT NULL);
CREATE INDEX idx_workflow_status_started_at ON dbos.workflow_status USING btree (started_at_epoch_ms) WHERE (started_at_epoch_ms IS NOT NULL);
CREATE INDEX idx_workflow_status_suspended ON dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'SUSPENDED'::text);
CREATE INDEX idx_workflow_topic ON dbos.notifications USING btree (destination_uuid, topic);
CREATE UNIQUE INDEX uq_application_versions_owner_version ON dbos.application_versions USING btree (application_name, version_name) WHERE (application_name IS NOT NULL);
CREATE UNIQUE INDEX uq_application_versions_unclaimed_version ON dbos.application_versions USING btree (version_name) WHERE (application_name IS NULL);
CREATE UNIQUE INDEX uq_workflow_status_dedup_id ON dbos.workflow_status USING btree (queue_name, deduplication_id) WHERE (deduplication_id IS NOT NULL);
CREATE INDEX workflow_status_created_at_index ON dbos.workflow_status USING btree (created_at);
CREATE INDEX ix_events_study ON public.events USING btree (study);
CREATE INDEX ix_outbox_due ON public.outbox USING btree (destination, due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX ix_outbox_study ON public.outbox USING btree (study);
CREATE INDEX ix_outbox_to_withdraw ON public.outbox USING btree (to_withdraw);
CREATE INDEX ix_outbox_transaction_uid ON public.outbox USING btree (transaction_uid);
CREATE INDEX ix_pulls_order ON public.pulls USING btree (source, backlog, requested_at);
CREATE INDEX ix_studies_busy ON public.studies USING btree (busy);
CREATE INDEX ix_studies_changed_at ON public.studies USING btree (changed_at);
CREATE INDEX ix_studies_due_at ON public.studies USING btree (due_at);
CREATE INDEX ix_studies_settled_at ON public.studies USING btree (settled_at);
CREATE TRIGGER dbos_notifications_trigger AFTER INSERT ON dbos.notifications FOR EACH ROW EXECUTE FUNCTION dbos.notifications_function();
ALTER TABLE ONLY dbos.notifications
    ADD CONSTRAINT notifications_destination_uuid_fkey FOREIGN KEY (destination_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY dbos.streams
    ADD CONSTRAINT streams_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY dbos.workflow_events
    ADD CONSTRAINT workflow_events_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_study_fkey FOREIGN KEY (study) REFERENCES public.studies(key);
ALTER TABLE ONLY public.pulls
    ADD CONSTRAINT pulls_study_fkey FOREIGN KEY (study) REFERENCES public.studies(key);
