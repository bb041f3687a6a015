BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('4');
CREATE TABLE credentials (
	kind VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	digest VARCHAR NOT NULL, 
	PRIMARY KEY (kind, name)
);
INSERT INTO "credentials" VALUES('password','admin','07c3596434b69f3a6d009f672fd4bd7958a3107ccff1bac7cd940451ebe2f062');
INSERT INTO "credentials" VALUES('token','ris','a66affb6833cb4932e18c915b1ea50152085883bf4c8654f99125626867826d0');
CREATE TABLE events (
	id INTEGER NOT NULL, 
	study VARCHAR NOT NULL, 
	at DOUBLE NOT NULL, 
	text VARCHAR NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,'f419eae13bf75cfe3acb',1.79907112059917116166e+09,'token ris uploaded it');
INSERT INTO "events" VALUES(2,'f419eae13bf75cfe3acb',1.79907112228448891637e+09,'complete');
INSERT INTO "events" VALUES(3,'e2e76a3c088faee6718b',1.79907112313776850701e+09,'admin had it run again with a PSA');
INSERT INTO "events" VALUES(4,'e2e76a3c088faee6718b',1.79907112448740482335e+09,'complete');
INSERT INTO "events" VALUES(5,'e2e76a3c088faee6718b',1.79907112475543403623e+09,'4 results not delivered to pacs: no association with 127.0.0.1:34551');
INSERT INTO "events" VALUES(6,'e2e76a3c088faee6718b',1.79907112610907220836e+09,'4 results not delivered to pacs: no association with 127.0.0.1:34551');
CREATE TABLE folder (
	id VARCHAR NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE outbox (
	id INTEGER NOT NULL, 
	study VARCHAR NOT NULL, 
	destination VARCHAR NOT NULL, 
	file VARCHAR NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at DOUBLE, 
	error VARCHAR, revision INTEGER DEFAULT '1' NOT NULL, to_withdraw BOOLEAN DEFAULT 0 NOT NULL, priority INTEGER DEFAULT '1' NOT NULL, transaction_uid VARCHAR, instance_uid VARCHAR, 
	PRIMARY KEY (id), 
	FOREIGN KEY(study) REFERENCES studies ("key")
);
INSERT INTO "outbox" VALUES(1,'e2e76a3c088faee6718b','pacs','results/e2e76a3c088faee6718b/b634bb3ae0e4/gland.dcm',0,1.79907112599028038975e+09,'no association with 127.0.0.1:34551',1,0,1,NULL,NULL);
INSERT INTO "outbox" VALUES(2,'e2e76a3c088faee6718b','pacs','results/e2e76a3c088faee6718b/b634bb3ae0e4/zones.dcm',0,1.79907112599028038975e+09,'no association with 127.0.0.1:34551',1,0,1,NULL,NULL);
INSERT INTO "outbox" VALUES(3,'e2e76a3c088faee6718b','pacs','results/e2e76a3c088faee6718b/b634bb3ae0e4/lesions.dcm',0,1.79907112599028038975e+09,'no association with 127.0.0.1:34551',1,0,1,NULL,NULL);
INSERT INTO "outbox" VALUES(4,'e2e76a3c088faee6718b','pacs','results/e2e76a3c088faee6718b/b634bb3ae0e4/report.dcm',0,1.79907112599028038975e+09,'no association with 127.0.0.1:34551',1,0,1,NULL,NULL);
CREATE TABLE policy (
	id INTEGER NOT NULL, 
	json VARCHAR NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "policy" VALUES(1,'{"studies":{"quiet_s":0.3,"substitutes_s":120.0,"deadline_s":1800.0,"analysis_timeout_s":600.0},"series":{"t2":null,"adc":null,"high_b":null},"routes":[{"name":"pacs","results":["seg","sr"],"callers":[],"withdraw":false}]}');
CREATE TABLE pulls (
	study VARCHAR NOT NULL, 
	study_uid VARCHAR NOT NULL, 
	source VARCHAR NOT NULL, 
	backlog BOOLEAN NOT NULL, 
	requested_at DOUBLE NOT NULL, 
	due_at DOUBLE NOT NULL, 
	attempts INTEGER NOT NULL, 
	error VARCHAR, 
	PRIMARY KEY (study), 
	FOREIGN KEY(study) REFERENCES studies ("key")
);
CREATE TABLE studies (
	"key" VARCHAR NOT NULL, 
	changes INTEGER NOT NULL, 
	queued INTEGER NOT NULL, 
	analysed INTEGER NOT NULL, 
	changed_at DOUBLE NOT NULL, 
	due_at DOUBLE, 
	choice JSON NOT NULL, 
	outcome VARCHAR, 
	reason VARCHAR, 
	fingerprint VARCHAR, 
	results VARCHAR, psa_ng_ml DOUBLE, images INTEGER DEFAULT '0' NOT NULL, senders JSON DEFAULT '[]' NOT NULL, priority INTEGER DEFAULT '1' NOT NULL, quiet_since DOUBLE DEFAULT '0' NOT NULL, crashes INTEGER DEFAULT '0' NOT NULL, waiting_for VARCHAR, pulled VARCHAR, revision INTEGER DEFAULT '0' NOT NULL, settled_at DOUBLE, busy BOOLEAN DEFAULT 0 NOT NULL, final BOOLEAN DEFAULT 0 NOT NULL, asked BOOLEAN DEFAULT 0 NOT NULL, purged BOOLEAN DEFAULT 0 NOT NULL, entered_at DOUBLE, identity JSON, search VARCHAR, 
	PRIMARY KEY ("key")
);
INSERT INTO "studies" VALUES('fc2e4c1a4faac5ea771c',110,110,110,1.79907111421786546708e+09,NULL,'{}','complete',NULL,'0294844fcfd019ec3afd',NULL,NULL,0,'["PACS"]',2,1.79907111421786546708e+09,0,NULL,NULL,1,NULL,0,0,0,1,1.79907111400732350344e+09,NULL,NULL);
INSERT INTO "studies" VALUES('f419eae13bf75cfe3acb',110,110,110,1.79907112059593701355e+09,NULL,'{}','complete',NULL,'95c8aaf97a00491f6646','results/f419eae13bf75cfe3acb/2d08e20d6477',NULL,110,'["(console upload)"]',2,1.79907112059593701355e+09,0,NULL,NULL,1,1.79907112228188562387e+09,0,1,0,0,1.79907112042684507371e+09,'{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}','synthetic phantom phantom  20000101 synthetic prostate phantom');
INSERT INTO "studies" VALUES('e2e76a3c088faee6718b',111,111,111,1.79907112254119014738e+09,NULL,'{}','complete',NULL,'955a5d05c660b143127b','results/e2e76a3c088faee6718b/b634bb3ae0e4',6.5,110,'["PACS"]',1,1.79907112254119014738e+09,0,NULL,NULL,1,1.79907112448259782792e+09,0,1,0,0,1.79907112233367347722e+09,'{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}','synthetic phantom phantom  20000101 synthetic prostate phantom');
INSERT INTO "studies" VALUES('f9cd8e3f86e352997910',110,110,0,1.79907112839410018921e+09,NULL,'{}',NULL,NULL,NULL,NULL,NULL,110,'["PACS"]',2,1.79907112839410018921e+09,0,NULL,NULL,0,NULL,1,0,0,0,1.79907112821322011948e+09,'{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}','synthetic phantom phantom  20000101 synthetic prostate phantom');
INSERT INTO "studies" VALUES('bf0464de4b08aa86426b',110,110,0,1.79907112998364830018e+09,NULL,'{}',NULL,NULL,NULL,NULL,NULL,110,'["PACS"]',2,1.79907112998364830018e+09,0,NULL,NULL,0,NULL,1,0,0,0,1.7990711298030712604e+09,'{"patient_name": "SYNTHETIC^PHANTOM", "patient_id": "PHANTOM", "accession": "", "study_date": "20000101", "description": "Synthetic prostate phantom"}','synthetic phantom phantom  20000101 synthetic prostate phantom');
CREATE TABLE tallies (
	name VARCHAR NOT NULL, 
	label VARCHAR NOT NULL, 
	count INTEGER NOT NULL, 
	total DOUBLE NOT NULL, 
	PRIMARY KEY (name, label)
);
INSERT INTO "tallies" VALUES('outcomes','complete',3,3.0);
INSERT INTO "tallies" VALUES('stages','analysis',3,1.94199999999999972644e+00);
INSERT INTO "tallies" VALUES('stages','waiting',2,6.18691205978393554687e-01);
INSERT INTO "tallies" VALUES('stages','writing',3,2.00200000000000022382e+00);
INSERT INTO "tallies" VALUES('delivered','pacs',1,4.0);
INSERT INTO "tallies" VALUES('stages','delivery',1,4.52057130005414364859e-02);
INSERT INTO "tallies" VALUES('not delivered','pacs',2,8.0);
CREATE TABLE workers (
	name VARCHAR NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "workers" VALUES('node',1.79907112793959164621e+09);
CREATE INDEX ix_studies_due_at ON studies (due_at);
CREATE INDEX ix_outbox_study ON outbox (study);
CREATE INDEX ix_outbox_to_withdraw ON outbox (to_withdraw);
CREATE INDEX ix_studies_changed_at ON studies (changed_at);
CREATE INDEX ix_studies_busy ON studies (busy);
CREATE INDEX ix_studies_settled_at ON studies (settled_at);
CREATE INDEX ix_outbox_transaction_uid ON outbox (transaction_uid);
CREATE INDEX ix_pulls_order ON pulls (source, backlog, requested_at);
CREATE INDEX ix_outbox_due ON outbox (destination, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ix_events_study ON events (study);
COMMIT;
