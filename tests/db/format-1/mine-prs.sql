BEGIN TRANSACTION;
CREATE TABLE attempt (
	id INTEGER NOT NULL, 
	pull_id VARCHAR NOT NULL, 
	digest VARCHAR NOT NULL, 
	agent VARCHAR NOT NULL, 
	repeat INTEGER NOT NULL, 
	verdict VARCHAR, 
	grade JSON, 
	patch VARCHAR NOT NULL, 
	trace VARCHAR NOT NULL, 
	flags JSON, 
	cost_usd FLOAT, 
	requests INTEGER NOT NULL, 
	input_tokens INTEGER NOT NULL, 
	cache_read_tokens INTEGER NOT NULL, 
	cache_write_tokens INTEGER NOT NULL, 
	output_tokens INTEGER NOT NULL, 
	seconds FLOAT NOT NULL, 
	ending VARCHAR, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE benchmark (
	name VARCHAR NOT NULL, 
	author VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "benchmark" VALUES('v1','Reviewer','2027-01-02 15:24:08.801667');
CREATE TABLE benchmarktask (
	benchmark VARCHAR NOT NULL, 
	pull_id VARCHAR NOT NULL, 
	revision INTEGER NOT NULL, 
	proof JSON, 
	PRIMARY KEY (benchmark, pull_id), 
	FOREIGN KEY(benchmark) REFERENCES benchmark (name), 
	FOREIGN KEY(pull_id) REFERENCES pull (id)
);
INSERT INTO "benchmarktask" VALUES('v1','calc-1',2,'{"suites": [{"environment": {"toolchain": "python", "root": "", "runtime": "3.13", "packages": ["iniconfig==2.3.0", "packaging==26.0", "pluggy==1.6.0", "pygments==2.19.2", "pytest==9.0.2"], "origin": "the merge date", "details": {"built": "[]", "importable": "[\"\"]", "as_of": "2026-04-01T00:00:00Z"}, "settings": {"python": null, "install": [], "install_files": [], "setup": [], "test": "", "services": [], "mounts": [], "variables": {}, "pass_variables": [], "tools": [], "timeout": 1800.0}}, "targets": ["*", "tests/test_add.py"]}], "fail_to_pass": ["tests/test_add.py::test_add"], "pass_to_pass": ["tests/test_old.py::test_double"], "flaky": [], "failures": {"tests/test_add.py::test_add": "assert -1 == 3\n +  where -1 = add(1, 2)\ntests/test_add.py:5"}, "failing": {}, "seconds": 0.4, "canary": true}');
CREATE TABLE decision (
	id INTEGER NOT NULL, 
	pull_id VARCHAR NOT NULL, 
	revision INTEGER NOT NULL, 
	digest VARCHAR NOT NULL, 
	verdict VARCHAR NOT NULL, 
	reason VARCHAR, 
	note VARCHAR NOT NULL, 
	reviewer VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	undone_at DATETIME, 
	PRIMARY KEY (id), 
	FOREIGN KEY(pull_id) REFERENCES pull (id)
);
INSERT INTO "decision" VALUES(1,'calc-1',2,'829ac892602db6e04fed3c62d77a75e5ed3c38b315e2396cdd9ee811016a3b1d','approved',NULL,'','Reviewer','2027-01-02 15:23:55.150943',NULL);
CREATE TABLE fetched (
	repository VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	merged_at DATETIME NOT NULL, 
	facts JSON, 
	PRIMARY KEY (repository, number), 
	FOREIGN KEY(repository) REFERENCES repository ("key")
);
CREATE TABLE pull (
	id VARCHAR NOT NULL, 
	repository VARCHAR NOT NULL, 
	merge VARCHAR NOT NULL, 
	number INTEGER, 
	merged_at DATETIME NOT NULL, 
	facts JSON, 
	status VARCHAR NOT NULL, 
	reason VARCHAR, 
	detail VARCHAR NOT NULL, 
	source_files JSON, 
	test_files JSON, 
	lines INTEGER NOT NULL, 
	language VARCHAR NOT NULL, 
	area VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	complexity VARCHAR NOT NULL, 
	flags JSON, 
	score FLOAT NOT NULL, 
	fingerprint VARCHAR, 
	filter_key VARCHAR NOT NULL, 
	build_key VARCHAR NOT NULL, 
	revision INTEGER, 
	PRIMARY KEY (id), 
	UNIQUE (repository, merge), 
	FOREIGN KEY(repository) REFERENCES repository ("key")
);
INSERT INTO "pull" VALUES('calc-1','example.com/team/calc','97cbfe343045eca5ac1de9e63ed41b2bfd03185b',1,'2026-03-01 00:02:00.000000','{"number": 1, "base": "bda187ae6487a0a1318d61555a56828cd6f4a277", "merge": "97cbfe343045eca5ac1de9e63ed41b2bfd03185b", "merged_at": "2026-03-01T00:02:00Z", "title": "Fix addition", "body": "1 + 2 gives -1.", "author": "Author", "email": "author@example.com", "branch": "", "holds": [], "inside": null, "lost": "", "credits": [], "issues": [], "labels": [], "reviews": [], "login": "", "by_app": false}','approved',NULL,'','["calc.py"]','["tests/test_add.py"]',2,'python','.','fix','low','[]',0.68,'7c2c02ba5153a80479e5113922bc96d9','d3b6b482f880e831','76cb7ee2a671882b',2);
INSERT INTO "pull" VALUES('calc-2','example.com/team/calc','8dc92a665d36d6f86110972e7945f386bbec8ced',2,'2026-03-01 00:03:00.000000','{"number": 2, "base": "97cbfe343045eca5ac1de9e63ed41b2bfd03185b", "merge": "8dc92a665d36d6f86110972e7945f386bbec8ced", "merged_at": "2026-03-01T00:03:00Z", "title": "Fix addition", "body": "", "author": "Author", "email": "author@example.com", "branch": "", "holds": [], "inside": null, "lost": "", "credits": [], "issues": [], "labels": [], "reviews": [], "login": "", "by_app": false}','dropped','no-source','It changes only tests, documents or settings: README.md.','[]','[]',0,'other','.','config','low','[]',0.0,NULL,'49e2bd7581280e24','',NULL);
CREATE TABLE racestop (
	benchmark VARCHAR NOT NULL, 
	agent VARCHAR NOT NULL, 
	"by" VARCHAR NOT NULL, 
	tasks INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (benchmark, agent)
);
CREATE TABLE repository (
	"key" VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	location VARCHAR NOT NULL, 
	fetched JSON, 
	config VARCHAR NOT NULL, 
	settings JSON, 
	PRIMARY KEY ("key")
);
INSERT INTO "repository" VALUES('example.com/team/calc','calc','','[]','','{"filter": {"max_source_lines": 600, "max_source_files": 20, "max_modules": 5, "require_assertion": true, "drop_ai_assisted": false, "bots": [], "agents": [], "people": [], "agent_branches": [], "agent_labels": [], "off": []}, "mix": {"language": {}, "area": {}, "kind": {}, "complexity": {}, "seed": 0}, "sources": {"skip": [], "max_lfs_mb": 2048}, "paths": {"tests": [], "source": [], "ignore": []}, "environment": {"python": null, "install": [], "install_files": [], "setup": [], "test": "", "services": [], "mounts": [], "variables": {}, "pass_variables": [], "tools": [], "timeout": 1800.0}, "tests": {"timeout": 1800.0, "test_timeout": 120.0, "memory_mb": 8192}, "vet": {"damages": 5, "seconds": 600.0}, "llm": {"model": null, "base_url": null, "templates": null, "budget": 10.0, "budget_tokens": 5000000, "prices": null, "jobs": 4, "timeout": 120.0, "retries": 2, "max_input_chars": 60000, "max_output_tokens": 6000}, "run": {"attempt_budget": 20.0, "timeout": 3600.0, "start_timeout": 300.0, "memory_mb": 8192}, "providers": {}, "prices": {}, "harnesses": {}, "review": {"approvals": 1}}');
CREATE TABLE request (
	id INTEGER NOT NULL, 
	attempt_id INTEGER NOT NULL, 
	outcome VARCHAR NOT NULL, 
	input_tokens INTEGER NOT NULL, 
	cache_read_tokens INTEGER NOT NULL, 
	cache_write_tokens INTEGER NOT NULL, 
	output_tokens INTEGER NOT NULL, 
	context_tokens INTEGER NOT NULL, 
	cost_usd FLOAT, 
	estimated BOOLEAN NOT NULL, 
	seconds FLOAT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(attempt_id) REFERENCES attempt (id)
);
CREATE TABLE revision (
	pull_id VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	digest VARCHAR NOT NULL, 
	prompt VARCHAR NOT NULL, 
	prompt_by VARCHAR NOT NULL, 
	task JSON, 
	interface JSON, 
	flags JSON, 
	proof JSON, 
	"drop" JSON, 
	full_proof JSON, 
	full_proof_for VARCHAR, 
	author VARCHAR, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (pull_id, number), 
	FOREIGN KEY(pull_id) REFERENCES pull (id)
);
INSERT INTO "revision" VALUES('calc-1',1,'a466e2865ed3af1bb85b61fe0863f17082ff8e6b2b5ab8d54c023988b4570f62','## Problem

Fix addition

1 + 2 gives -1.

## Goal

Change the code in this repository so that it behaves as described above.

## Constraints

- Keep all other behaviour as it is: the existing tests must go on passing.
- Tests that you can''t see will judge the change. Your own edits to tests and test settings are not used.
','template','{"base": "dcf2737a8c0905adcb48499b35108ea3cdb3b9ca", "solution": "diff --git a/calc.py b/calc.py\nindex 6cca9d3..661182a 100644\n--- a/calc.py\n+++ b/calc.py\n@@ -1,5 +1,5 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n \n \n def double(a):\n", "tests": "diff --git a/tests/test_add.py b/tests/test_add.py\nnew file mode 100644\nindex 0000000..822756f\n--- /dev/null\n+++ b/tests/test_add.py\n@@ -0,0 +1,5 @@\n+from calc import add\n+\n+\n+def test_add():\n+    assert add(1, 2) == 3\n", "environments": [{"toolchain": "python", "root": "", "runtime": "3.13", "packages": ["iniconfig==2.3.0", "packaging==26.0", "pluggy==1.6.0", "pygments==2.19.2", "pytest==9.0.2"], "origin": "the merge date", "details": {"built": "[]", "importable": "[\"\"]", "as_of": "2026-04-01T00:00:00Z"}, "settings": {"python": null, "install": [], "install_files": [], "setup": [], "test": "", "services": [], "mounts": [], "variables": {}, "pass_variables": [], "tools": [], "timeout": 1800.0}}], "paths": {"tests": [], "source": [], "ignore": []}, "limits": {"timeout": 1800.0, "test_timeout": 120.0, "memory_mb": 8192}, "merged_at": "2026-03-01T00:02:00Z", "tag": null}','[]','[]','{"suites": [{"environment": {"toolchain": "python", "root": "", "runtime": "3.13", "packages": ["iniconfig==2.3.0", "packaging==26.0", "pluggy==1.6.0", "pygments==2.19.2", "pytest==9.0.2"], "origin": "the merge date", "details": {"built": "[]", "importable": "[\"\"]", "as_of": "2026-04-01T00:00:00Z"}, "settings": {"python": null, "install": [], "install_files": [], "setup": [], "test": "", "services": [], "mounts": [], "variables": {}, "pass_variables": [], "tools": [], "timeout": 1800.0}}, "targets": ["tests/test_add.py"]}], "fail_to_pass": ["tests/test_add.py::test_add"], "pass_to_pass": [], "flaky": [], "failures": {"tests/test_add.py::test_add": "assert -1 == 3\n +  where -1 = add(1, 2)\ntests/test_add.py:5"}, "failing": {}, "seconds": 1.0, "canary": true}',NULL,NULL,NULL,NULL,'2027-01-02 15:23:40.381703');
INSERT INTO "revision" VALUES('calc-1',2,'829ac892602db6e04fed3c62d77a75e5ed3c38b315e2396cdd9ee811016a3b1d','Make add add.
','person','{"base": "dcf2737a8c0905adcb48499b35108ea3cdb3b9ca", "solution": "diff --git a/calc.py b/calc.py\nindex 6cca9d3..661182a 100644\n--- a/calc.py\n+++ b/calc.py\n@@ -1,5 +1,5 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n \n \n def double(a):\n", "tests": "diff --git a/tests/test_add.py b/tests/test_add.py\nnew file mode 100644\nindex 0000000..822756f\n--- /dev/null\n+++ b/tests/test_add.py\n@@ -0,0 +1,5 @@\n+from calc import add\n+\n+\n+def test_add():\n+    assert add(1, 2) == 3\n", "environments": [{"toolchain": "python", "root": "", "runtime": "3.13", "packages": ["iniconfig==2.3.0", "packaging==26.0", "pluggy==1.6.0", "pygments==2.19.2", "pytest==9.0.2"], "origin": "the merge date", "details": {"built": "[]", "importable": "[\"\"]", "as_of": "2026-04-01T00:00:00Z"}, "settings": {"python": null, "install": [], "install_files": [], "setup": [], "test": "", "services": [], "mounts": [], "variables": {}, "pass_variables": [], "tools": [], "timeout": 1800.0}}], "paths": {"tests": [], "source": [], "ignore": []}, "limits": {"timeout": 1800.0, "test_timeout": 120.0, "memory_mb": 8192}, "merged_at": "2026-03-01T00:02:00Z", "tag": null}','[]','[]','{"suites": [{"environment": {"toolchain": "python", "root": "", "runtime": "3.13", "packages": ["iniconfig==2.3.0", "packaging==26.0", "pluggy==1.6.0", "pygments==2.19.2", "pytest==9.0.2"], "origin": "the merge date", "details": {"built": "[]", "importable": "[\"\"]", "as_of": "2026-04-01T00:00:00Z"}, "settings": {"python": null, "install": [], "install_files": [], "setup": [], "test": "", "services": [], "mounts": [], "variables": {}, "pass_variables": [], "tools": [], "timeout": 1800.0}}, "targets": ["tests/test_add.py"]}], "fail_to_pass": ["tests/test_add.py::test_add"], "pass_to_pass": [], "flaky": [], "failures": {"tests/test_add.py::test_add": "assert -1 == 3\n +  where -1 = add(1, 2)\ntests/test_add.py:5"}, "failing": {}, "seconds": 1.0, "canary": true}',NULL,'{"suites": [{"environment": {"toolchain": "python", "root": "", "runtime": "3.13", "packages": ["iniconfig==2.3.0", "packaging==26.0", "pluggy==1.6.0", "pygments==2.19.2", "pytest==9.0.2"], "origin": "the merge date", "details": {"built": "[]", "importable": "[\"\"]", "as_of": "2026-04-01T00:00:00Z"}, "settings": {"python": null, "install": [], "install_files": [], "setup": [], "test": "", "services": [], "mounts": [], "variables": {}, "pass_variables": [], "tools": [], "timeout": 1800.0}}, "targets": ["*", "tests/test_add.py"]}], "fail_to_pass": ["tests/test_add.py::test_add"], "pass_to_pass": ["tests/test_old.py::test_double"], "flaky": [], "failures": {"tests/test_add.py::test_add": "assert -1 == 3\n +  where -1 = add(1, 2)\ntests/test_add.py:5"}, "failing": {}, "seconds": 0.4, "canary": true}','v1','Reviewer','2027-01-02 15:23:45.562722');
CREATE TABLE tally (
	facet VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	repository VARCHAR NOT NULL, 
	pulls INTEGER NOT NULL, 
	PRIMARY KEY (facet, value, status, repository)
)
 WITHOUT ROWID

;
INSERT INTO "tally" VALUES('area','.','approved','example.com/team/calc',1);
INSERT INTO "tally" VALUES('area','.','dropped','example.com/team/calc',1);
INSERT INTO "tally" VALUES('area','.','pending','example.com/team/calc',0);
INSERT INTO "tally" VALUES('area','.','selected','example.com/team/calc',0);
INSERT INTO "tally" VALUES('complexity','low','approved','example.com/team/calc',1);
INSERT INTO "tally" VALUES('complexity','low','dropped','example.com/team/calc',1);
INSERT INTO "tally" VALUES('complexity','low','pending','example.com/team/calc',0);
INSERT INTO "tally" VALUES('complexity','low','selected','example.com/team/calc',0);
INSERT INTO "tally" VALUES('kind','config','dropped','example.com/team/calc',1);
INSERT INTO "tally" VALUES('kind','fix','approved','example.com/team/calc',1);
INSERT INTO "tally" VALUES('kind','fix','pending','example.com/team/calc',0);
INSERT INTO "tally" VALUES('kind','fix','selected','example.com/team/calc',0);
INSERT INTO "tally" VALUES('language','other','dropped','example.com/team/calc',1);
INSERT INTO "tally" VALUES('language','python','approved','example.com/team/calc',1);
INSERT INTO "tally" VALUES('language','python','pending','example.com/team/calc',0);
INSERT INTO "tally" VALUES('language','python','selected','example.com/team/calc',0);
INSERT INTO "tally" VALUES('reason','','approved','example.com/team/calc',1);
INSERT INTO "tally" VALUES('reason','','pending','example.com/team/calc',0);
INSERT INTO "tally" VALUES('reason','','selected','example.com/team/calc',0);
INSERT INTO "tally" VALUES('reason','no-source','dropped','example.com/team/calc',1);
CREATE TABLE vetting (
	pull_id VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	findings JSON, 
	PRIMARY KEY (pull_id), 
	FOREIGN KEY(pull_id) REFERENCES pull (id)
);
INSERT INTO "vetting" VALUES('calc-1','98c262f466530813','{"key": "583c17ed725744a948fffd8bf829d8d782e3f8e1ec268638184def04d91a7719", "welds": {}, "weak": []}');
CREATE INDEX ix_attempt_digest ON attempt (digest);
CREATE INDEX ix_attempt_pull_id ON attempt (pull_id);
CREATE INDEX fetched_by_date ON fetched (repository, merged_at);
CREATE INDEX pull_by_status ON pull (status, merged_at);
CREATE INDEX pull_by_score ON pull (status, score, merged_at, id);
CREATE INDEX ix_pull_fingerprint ON pull (fingerprint);
CREATE INDEX pull_by_date ON pull (repository, merged_at);
CREATE INDEX ix_pull_number ON pull (number);
CREATE INDEX pull_built ON pull (status, score, merged_at, id) WHERE revision IS NOT NULL;
CREATE INDEX ix_request_attempt_id ON request (attempt_id);
CREATE INDEX revision_flags ON revision (pull_id, number, flags);
CREATE INDEX ix_decision_pull_id ON decision (pull_id);
CREATE INDEX ix_benchmarktask_pull_id ON benchmarktask (pull_id);
CREATE TRIGGER tally_insert AFTER INSERT ON pull BEGIN INSERT INTO tally (facet, value, status, repository, pulls) VALUES ('reason', coalesce(new.reason, ''), new.status, new.repository, 1), ('language', coalesce(new.language, ''), new.status, new.repository, 1), ('area', coalesce(new.area, ''), new.status, new.repository, 1), ('kind', coalesce(new.kind, ''), new.status, new.repository, 1), ('complexity', coalesce(new.complexity, ''), new.status, new.repository, 1) ON CONFLICT (facet, value, status, repository) DO UPDATE SET pulls = pulls + excluded.pulls; END;
CREATE TRIGGER tally_update AFTER UPDATE OF status, repository, reason, language, area, kind, complexity ON pull BEGIN INSERT INTO tally (facet, value, status, repository, pulls) VALUES ('reason', coalesce(old.reason, ''), old.status, old.repository, -1), ('language', coalesce(old.language, ''), old.status, old.repository, -1), ('area', coalesce(old.area, ''), old.status, old.repository, -1), ('kind', coalesce(old.kind, ''), old.status, old.repository, -1), ('complexity', coalesce(old.complexity, ''), old.status, old.repository, -1) ON CONFLICT (facet, value, status, repository) DO UPDATE SET pulls = pulls + excluded.pulls;INSERT INTO tally (facet, value, status, repository, pulls) VALUES ('reason', coalesce(new.reason, ''), new.status, new.repository, 1), ('language', coalesce(new.language, ''), new.status, new.repository, 1), ('area', coalesce(new.area, ''), new.status, new.repository, 1), ('kind', coalesce(new.kind, ''), new.status, new.repository, 1), ('complexity', coalesce(new.complexity, ''), new.status, new.repository, 1) ON CONFLICT (facet, value, status, repository) DO UPDATE SET pulls = pulls + excluded.pulls; END;
CREATE TRIGGER tally_delete AFTER DELETE ON pull BEGIN INSERT INTO tally (facet, value, status, repository, pulls) VALUES ('reason', coalesce(old.reason, ''), old.status, old.repository, -1), ('language', coalesce(old.language, ''), old.status, old.repository, -1), ('area', coalesce(old.area, ''), old.status, old.repository, -1), ('kind', coalesce(old.kind, ''), old.status, old.repository, -1), ('complexity', coalesce(old.complexity, ''), old.status, old.repository, -1) ON CONFLICT (facet, value, status, repository) DO UPDATE SET pulls = pulls + excluded.pulls; END;
COMMIT;
PRAGMA user_version = 1;
