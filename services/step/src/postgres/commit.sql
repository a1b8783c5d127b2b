-- A batch of commits is one call to `commit`, so the database never waits for a replica while it
-- holds a lock. Each commit is checked before its first write, and a refusal spoils no other.

CREATE TYPE new_object AS (id bytea, is_step boolean, data bytea);

-- What a commit does to one ref. A null leaves that part as it is.
CREATE TYPE touch AS (
    name bytea,
    -- The version that the ref must have.
    version bigint,
    value bytea,
    owner bytea,
    queue bytea,
    due_at bigint,
    labels bytea[],
    events bytea[],
    inbox bytea[],
    -- Only those that follow the commit's last event.
    drafts bytea[]
);

CREATE TYPE request AS (
    id bigint,
    -- The objects that it links to and does not itself hold.
    links bytea[],
    objects new_object[],
    -- The writes, then the checks, then the refs that it only appends to.
    touches touch[],
    deletes bytea[]
);

-- Leaves the ref's row, which holds the lock on its name, for `commit` to remove.
CREATE FUNCTION clear_ref(ref_name bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ref_id bigint;
BEGIN
    UPDATE refs SET version = 0, request = 0, events = 0, inbox = 0, drafts = 0, due_at = 0,
        owner = '', queue = '', value = ''
    WHERE name = ref_name AND version <> 0 RETURNING id INTO ref_id;
    IF FOUND THEN
        DELETE FROM entries WHERE ref = ref_id;
        DELETE FROM labels WHERE ref = ref_id;
    END IF;
END $$;

CREATE FUNCTION commit(
    batch request[],
    -- Each ref that the batch names, once, and each object that it links to.
    all_names bytea[],
    all_links bytea[],
    is_durable boolean,
    origin bigint,
    news bytea,
    -- For each request: the ref that was at another version, and the link that is missing.
    OUT conflicts bytea[],
    OUT missing bytea[],
    -- The version, events and inbox of each ref that an accepted request wrote.
    OUT states bigint[],
    OUT is_queued boolean
) LANGUAGE plpgsql AS $$
DECLARE
    asked request;
    touch touch;
    stored record;
    absent_names bytea[];
    absent_links bytea[];
    new_objects new_object[];
    conflict bytea;
    lost bytea;
    doomed bytea;
    is_repeat boolean;
BEGIN
    states := '{}';
    is_queued := false;
    IF NOT is_durable THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    PERFORM pg_advisory_xact_lock_shared(lock_key('sweep'));
    IF NOT pg_try_advisory_xact_lock_shared(lock_key('pin')) THEN
        INSERT INTO pins
        SELECT unnest(all_links) UNION SELECT o.id FROM unnest(batch) r, unnest(r.objects) o;
    END IF;

    -- Every name is locked, in one order, so two batches never deadlock over refs.
    WITH made AS (
        INSERT INTO refs (id, name)
        SELECT * FROM (SELECT nextval('numbers'), name FROM unnest(all_names) name) AS named
        ORDER BY name
        ON CONFLICT (name) DO UPDATE SET version = 0 WHERE false
        RETURNING name
    ) SELECT array_agg(name) INTO absent_names FROM made;
    SELECT array_agg(link) INTO absent_links FROM unnest(all_links) link
    WHERE (SELECT true FROM objects WHERE id = link) IS NULL;

    FOREACH asked IN ARRAY batch LOOP
        conflict := NULL;
        lost := NULL;
        FOREACH touch IN ARRAY asked.touches LOOP
            EXIT WHEN touch.version IS NULL;
            SELECT version INTO stored FROM refs WHERE name = touch.name;
            IF stored.version <> touch.version THEN
                conflict := touch.name;
                EXIT;
            END IF;
        END LOOP;
        IF absent_links && asked.links THEN
            SELECT link INTO lost FROM unnest(asked.links) link WHERE link = ANY (absent_links);
        END IF;

        is_repeat := false;
        IF asked.id <> 0 AND asked.touches[1].value IS NULL THEN
            is_repeat := EXISTS (SELECT FROM requests WHERE id = asked.id);
            IF NOT is_repeat AND conflict IS NULL AND lost IS NULL THEN
                INSERT INTO requests VALUES (asked.id);
            END IF;
        ELSIF asked.id <> 0 AND conflict IS NOT NULL THEN
            is_repeat := (SELECT request = asked.id FROM refs WHERE name = asked.touches[1].name);
        END IF;
        IF is_repeat THEN
            conflicts := array_append(conflicts, NULL);
            missing := array_append(missing, NULL);
            FOREACH touch IN ARRAY asked.touches LOOP
                EXIT WHEN touch.value IS NULL;
                SELECT version, events, inbox INTO stored FROM refs WHERE name = touch.name;
                states := states || ARRAY[stored.version, stored.events, stored.inbox];
            END LOOP;
            CONTINUE;
        END IF;
        conflicts := array_append(conflicts, conflict);
        missing := array_append(missing, lost);
        CONTINUE WHEN conflict IS NOT NULL OR lost IS NOT NULL;

        FOR at IN 1..cardinality(asked.objects) LOOP
            new_objects := array_append(new_objects, asked.objects[at]);
        END LOOP;
        FOREACH touch IN ARRAY asked.touches LOOP
            -- A check writes nothing.
            CONTINUE WHEN touch.value IS NULL AND touch.version IS NOT NULL;
            UPDATE refs SET
                version = CASE WHEN touch.value IS NULL THEN version ELSE nextval('numbers') END,
                request = CASE WHEN touch.value IS NULL THEN request ELSE asked.id END,
                value = coalesce(touch.value, value),
                owner = coalesce(touch.owner, owner),
                queue = coalesce(touch.queue, queue),
                due_at = CASE WHEN touch.inbox = '{}' THEN coalesce(touch.due_at, due_at) ELSE 0 END,
                events = events + cardinality(touch.events),
                inbox = inbox + cardinality(touch.inbox),
                drafts = drafts + cardinality(touch.drafts)
            WHERE name = touch.name AND (version <> 0 OR touch.value IS NOT NULL)
            RETURNING id, version, events - cardinality(touch.events) AS last_event, events,
                inbox - cardinality(touch.inbox) AS last_mail, inbox,
                drafts - cardinality(touch.drafts) AS last_draft,
                queue <> '' AND owner = '' AS is_waiting
            INTO stored;
            CONTINUE WHEN NOT FOUND;
            IF touch.value IS NOT NULL THEN
                states := states || ARRAY[stored.version, stored.events, stored.inbox];
            END IF;
            is_queued := is_queued
                OR stored.is_waiting AND (touch.queue IS NOT NULL OR touch.inbox <> '{}');
            IF touch.labels IS NOT NULL THEN
                DELETE FROM labels WHERE ref = stored.id AND label <> ALL (touch.labels);
                INSERT INTO labels SELECT stored.id, unnest(touch.labels) ON CONFLICT DO NOTHING;
            END IF;
            IF stored.last_draft > 0 AND touch.events <> '{}' THEN
                DELETE FROM entries WHERE ref = stored.id AND log = 3;
                UPDATE refs SET drafts = cardinality(touch.drafts) WHERE name = touch.name;
                stored.last_draft := 0;
            END IF;
            FOR at IN 1..cardinality(touch.events) LOOP
                INSERT INTO entries VALUES (stored.id, stored.last_event + at, 1, touch.events[at]);
            END LOOP;
            FOR at IN 1..cardinality(touch.inbox) LOOP
                INSERT INTO entries VALUES (stored.id, stored.last_mail + at, 2, touch.inbox[at]);
            END LOOP;
            FOR at IN 1..cardinality(touch.drafts) LOOP
                INSERT INTO entries VALUES (stored.id, stored.last_draft + at, 3, touch.drafts[at]);
            END LOOP;
        END LOOP;
        FOREACH doomed IN ARRAY asked.deletes LOOP
            PERFORM clear_ref(doomed);
            absent_names := array_append(absent_names, doomed);
        END LOOP;
    END LOOP;

    IF new_objects IS NOT NULL THEN
        INSERT INTO objects (id, is_step, data) SELECT * FROM unnest(new_objects)
        ON CONFLICT (id) DO NOTHING;
    END IF;
    IF absent_names IS NOT NULL THEN
        DELETE FROM refs WHERE name = ANY (absent_names) AND version = 0;
    END IF;
    INSERT INTO changes VALUES (DEFAULT, origin, is_queued, news);
END $$;

-- Deletes the objects and returns their size, or null if a commit has pinned one of them.
CREATE FUNCTION sweep(doomed bytea[], OUT bytes bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(lock_key('sweep'));
    IF NOT EXISTS (SELECT id FROM pins INTERSECT SELECT unnest(doomed)) THEN
        WITH gone AS (DELETE FROM objects WHERE id = ANY (doomed) RETURNING length(data) AS size)
        SELECT coalesce(sum(size), 0) INTO bytes FROM gone;
    END IF;
END $$;
