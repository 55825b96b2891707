-- A history of format version 1.
BEGIN;
CREATE TABLE events (
    key INTEGER PRIMARY KEY, source TEXT NOT NULL, label TEXT NOT NULL, board TEXT NOT NULL,
    id INTEGER NOT NULL, start REAL NOT NULL, "end" REAL, confidence REAL NOT NULL, peak_db REAL NOT NULL,
    synthetic INTEGER NOT NULL, logged INTEGER NOT NULL, embedding BLOB, corrected_to TEXT, undo TEXT
);
CREATE INDEX by_time ON events (key);
CREATE INDEX by_source ON events (source);
CREATE INDEX by_label ON events (label);
CREATE INDEX by_source_label ON events (source, label);
CREATE INDEX corrected ON events (source) WHERE corrected_to IS NOT NULL;
CREATE TABLE log_marks (source TEXT PRIMARY KEY, id INTEGER NOT NULL, start REAL NOT NULL);
CREATE TABLE reserve (room BLOB);
PRAGMA user_version = 1;
INSERT INTO events VALUES (1772366400000000, 'Hall', 'dog', 'pc', 1, 2.0, 3.5, 0.9, -20.0, 0, 0, X'0102', 'cat', 'a b');
INSERT INTO log_marks VALUES ('Hall', 7, 1.5);
COMMIT;
