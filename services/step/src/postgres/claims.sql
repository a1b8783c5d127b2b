-- Leases and claims. Only the database's clock decides who is alive and what is due.

CREATE FUNCTION now_millis() RETURNS bigint LANGUAGE sql STABLE
RETURN floor(extract(epoch FROM now()) * 1000);

CREATE FUNCTION is_alive(name bytea) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM leases WHERE owner = name AND until > now());
END $$;

-- Servers renew every second. If none has, the database or all of them were away.
CREATE FUNCTION is_outage(last_beat timestamptz) RETURNS boolean LANGUAGE sql STABLE
RETURN last_beat < now() - interval '2.5 seconds';

-- Nobody could renew a lease during an outage, so those that ran out in it get time to. Commands
-- never call it: they come and go, and would keep a dead owner alive from each to the next.
CREATE FUNCTION beat() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    last_beat timestamptz;
BEGIN
    SET LOCAL synchronous_commit = off;
    SELECT beat INTO last_beat FROM store FOR UPDATE;
    UPDATE store SET beat = clock_timestamp();
    IF is_outage(last_beat) THEN
        UPDATE leases SET until = greatest(until, clock_timestamp() + interval '5 seconds')
        WHERE until > last_beat;
    END IF;
END $$;

-- Has the owners' leases at one replica end that many seconds from now.
CREATE FUNCTION lease(replica_id bigint, is_server boolean, owners bytea[], seconds integer[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    -- This lock keeps the writers of leases from deadlocking.
    PERFORM FROM store FOR UPDATE;
    IF is_server THEN
        PERFORM beat();
    END IF;
    INSERT INTO leases
    SELECT name, replica_id, clock_timestamp() + make_interval(secs => term)
    FROM unnest(owners, seconds) AS given (name, term)
    ON CONFLICT (owner, replica) DO UPDATE SET until = excluded.until;
    -- A watcher that has looked within the last minute has seen all that this deletes.
    IF (SELECT trimmed_at < now() - interval '1 minute' FROM store) THEN
        DELETE FROM changes USING store WHERE pg_visible_in_snapshot(xid, trimmed);
        UPDATE store SET trimmed_at = clock_timestamp(), trimmed = pg_current_snapshot();
        DELETE FROM requests WHERE at < now() - interval '10 minutes';
        DELETE FROM leases WHERE until < now() - interval '1 hour';
        DELETE FROM recoveries r WHERE NOT EXISTS (SELECT FROM leases l WHERE l.owner = r.owner);
    END IF;
END $$;

-- Gives the claimer what is due and held by nobody alive, and returns the positions of those refs.
-- It skips the refs that are locked, so it never waits for a commit.
CREATE FUNCTION claim(
    claimer bytea,
    queues bytea[],
    most integer,
    call_sequence bigint,
    OUT taken bigint[],
    -- When the next ref that nobody holds falls due.
    OUT next_due bigint
) LANGUAGE plpgsql AS $$
DECLARE
    from_queue bytea;
    holder bytea;
    trusts_leases boolean := NOT is_outage((SELECT beat FROM store));
    due bigint[];
BEGIN
    taken := '{}';
    PERFORM pg_advisory_xact_lock_shared(lock_key(encode(claimer, 'hex')));
    FOREACH from_queue IN ARRAY queues LOOP
        -- The caller has given up on this call, and would never hear of what it took.
        CONTINUE WHEN EXISTS (
            SELECT FROM recoveries
            WHERE owner = claimer AND queue = from_queue AND sequence > call_sequence
        );
        -- Skips through the index from each holder to the one before, and ends with nobody.
        holder := '\xff';
        LOOP
            SELECT owner INTO holder FROM refs
            WHERE queue = from_queue AND queue <> '' AND owner < holder ORDER BY owner DESC LIMIT 1;
            EXIT WHEN NOT FOUND OR cardinality(taken) >= most;
            CONTINUE WHEN holder <> ''
                AND (holder = claimer OR NOT trusts_leases OR is_alive(holder));
            due := ARRAY(
                SELECT id FROM refs
                WHERE queue = from_queue AND queue <> '' AND owner = holder AND due_at <= now_millis()
                ORDER BY due_at LIMIT most - cardinality(taken) FOR UPDATE SKIP LOCKED
            );
            CONTINUE WHEN due = '{}';
            UPDATE refs SET owner = claimer, version = nextval('numbers'), request = 0
            WHERE id = ANY (due);
            taken := taken || due;
        END LOOP;
        next_due := least(next_due, (
            SELECT due_at FROM refs WHERE queue = from_queue AND queue <> '' AND owner = ''
            ORDER BY due_at LIMIT 1
        ));
    END LOOP;
END $$;

-- Waits for the claimer's calls that are running, and voids those that are still on their way.
CREATE FUNCTION recover(claimer bytea, queues bytea[], call_sequence bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(lock_key(encode(claimer, 'hex')));
    INSERT INTO recoveries SELECT DISTINCT claimer, unnest(queues), call_sequence
    ON CONFLICT (owner, queue) DO UPDATE SET sequence = greatest(recoveries.sequence, call_sequence);
END $$;
