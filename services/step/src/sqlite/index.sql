-- The index of objects, in two parts. Keys are random, so in one large tree every object of a
-- commit would dirty a page of its own. They go into a tree of a few pages, and move on in bulk.
CREATE TABLE new_keys (key INTEGER, id INTEGER, PRIMARY KEY (key, id)) WITHOUT ROWID;
CREATE TABLE old_keys (key INTEGER, id INTEGER, PRIMARY KEY (key, id)) WITHOUT ROWID;

CREATE VIEW indexed_objects AS
SELECT id, key, rest_of_hash, is_step, data FROM new_keys CROSS JOIN objects USING (key, id)
UNION ALL
SELECT id, key, rest_of_hash, is_step, data FROM old_keys CROSS JOIN objects USING (key, id);
