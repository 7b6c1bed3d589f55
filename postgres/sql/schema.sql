-- One row for each key in use. Times are Unix microseconds.
CREATE TABLE IF NOT EXISTS interlock_leases (
    namespace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    version   bigint           NOT NULL,
    token     bigint           NOT NULL, -- the highest reserved
    expires   bigint           NOT NULL, -- no entry outlasts this
    line      text COLLATE "C" NOT NULL, -- the holders, then the waiters
    -- The other way round, stale statistics would make a batch scan its whole namespace.
    PRIMARY KEY (name, namespace)
) WITH (fillfactor = 50, vacuum_truncate = false);

-- Numbers that only rise: each namespace's token floor, and run-once marks.
CREATE TABLE IF NOT EXISTS interlock_registers (
    namespace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    value     bigint           NOT NULL,
    PRIMARY KEY (namespace, name)
) WITH (vacuum_truncate = false);

-- The functions keep their plans, which prepared statements cannot do behind a
-- pooler. enable_seqscan keeps a plan made for an empty table from lasting.

-- Appends an entry to a line. Returns its first token if it is new and holds the
-- key, and otherwise 0.
CREATE OR REPLACE FUNCTION interlock_join(
    ns text, ttl bigint, max_line int,
    key text, mark text, tail text, excluder text, queue boolean, tokens int, min_token bigint
) RETURNS bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    clock bigint := date_part('epoch', statement_timestamp()) * 1000000;
    head text := concat(mark, clock + ttl, ' ', clock, ' ');
    first bigint := greatest(clock, min_token);
    floor bigint;
    inserted boolean;
    holds boolean;
BEGIN
    -- A short cut for a key that is idle and not yet pruned.
    UPDATE interlock_leases
    SET version = version + 1, token = first + tokens - 1, expires = clock + ttl, line = concat(head, first, tail)
    WHERE namespace = ns AND name = key AND line = '' AND token < first
      AND NOT EXISTS (SELECT FROM interlock_registers WHERE namespace = ns AND name = '' AND value >= first);
    IF FOUND THEN
        RETURN first;
    END IF;

    -- The floor is read after the insert, since pruning may just have moved the
    -- token of the key's last row to it.
    INSERT INTO interlock_leases (namespace, name, version, token, expires, line)
    VALUES (ns, key, 1, first + tokens - 1, clock + ttl, concat(head, first, tail))
    ON CONFLICT DO NOTHING;
    inserted := FOUND;
    SELECT value INTO floor FROM interlock_registers WHERE namespace = ns AND name = '' AND value >= first;
    IF inserted AND NOT FOUND THEN
        RETURN first;
    END IF;

    first := greatest(first, floor + 1);
    UPDATE interlock_leases
    SET version = version + 1,
        token = greatest(token + 1, first) + tokens - 1,
        expires = greatest(expires, clock + ttl),
        line = concat(CASE WHEN NOT inserted THEN line END, head, greatest(token + 1, first), tail)
    WHERE namespace = ns AND name = key
      AND (inserted OR (queue OR strpos(line, excluder) = 0) AND strpos(line, mark) = 0 AND length(line) < max_line)
    RETURNING token - tokens + 1, strpos(split_part(line, mark, 1), excluder) = 0 INTO first, holds;
    RETURN CASE WHEN holds THEN first ELSE 0 END;
END $$;

-- Notifies the entries that hold the key in line and did not in old_line. The
-- payload is an id, a token and a count. A token of 0 means "ask again".
CREATE OR REPLACE FUNCTION interlock_wake(ns text, old_line text, line text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- The readers before the first writer, or else that writer.
    holders text[] := string_to_array(split_part(line, '(w)', 1), ']');
    last_holder int := cardinality(holders) - 1;
    floor bigint := coalesce((SELECT value FROM interlock_registers WHERE namespace = ns AND name = ''), 0);
    fields text[];
    was_ahead text;
BEGIN
    IF last_holder = 0 THEN
        holders[1] := split_part(line, ']', 1);
        last_holder := 1;
    END IF;
    FOR i IN REVERSE last_holder .. 1 LOOP
        fields := string_to_array(holders[i], ' ');
        was_ahead := split_part(old_line, fields[1] || ' ', 1);
        EXIT WHEN was_ahead = '' OR fields[6] = '(r)' AND strpos(was_ahead, '(w)') = 0;
        PERFORM pg_notify('interlock_' || fields[7], concat_ws(' ',
            substr(fields[1], 2), CASE WHEN fields[4]::bigint > floor THEN fields[4] ELSE '0' END, fields[5]));
    END LOOP;
END $$;

-- Cuts an entry from a line. Returns whether it was gone already.
CREATE OR REPLACE FUNCTION interlock_leave(ns text, key text, mark text)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    old_line text;
    new_line text;
    place int;
BEGIN
    -- A short cut for an entry that is alone.
    UPDATE interlock_leases SET version = version + 1, line = ''
    WHERE namespace = ns AND name = key AND starts_with(line, mark) AND strpos(line, ']') = length(line);
    IF FOUND THEN
        RETURN false;
    END IF;

    SELECT line, strpos(line, mark) INTO old_line, place FROM interlock_leases
    WHERE namespace = ns AND name = key AND strpos(line, mark) > 0 FOR UPDATE;
    IF NOT FOUND THEN
        RETURN true;
    END IF;
    new_line := overlay(old_line PLACING '' FROM place FOR strpos(substr(old_line, place), ']'));
    UPDATE interlock_leases SET version = version + 1, line = new_line WHERE namespace = ns AND name = key;
    PERFORM interlock_wake(ns, old_line, new_line);
    RETURN false;
END $$;

-- Replaces olds by news, counts[i] of them in the ith named line. Returns how many
-- lines changed. It writes even those that did not, so that its commit waits for a
-- synchronous standby to have whatever a cancelled call wrote before it.
CREATE OR REPLACE FUNCTION interlock_patch(ns text, keep_until bigint, names text[], counts int[], olds text[], news text[])
RETURNS int LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    old_line text;
    new_line text;
    done int := 0;
    changed int := 0;
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        done := done + counts[i];
        SELECT line INTO old_line FROM interlock_leases WHERE namespace = ns AND name = names[i] FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        new_line := old_line;
        FOR edit IN done - counts[i] + 1 .. done LOOP
            new_line := replace(new_line, olds[edit], news[edit]);
        END LOOP;
        UPDATE interlock_leases SET version = version + 1, line = new_line, expires = greatest(expires, keep_until)
        WHERE namespace = ns AND name = names[i];
        changed := changed + (new_line <> old_line)::int;
        IF length(new_line) < length(old_line) THEN
            PERFORM interlock_wake(ns, old_line, new_line);
        END IF;
    END LOOP;
    RETURN changed;
END $$;

-- Lifts a register to at least n, and returns what it held.
CREATE OR REPLACE FUNCTION interlock_raise(ns text, register text, n bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    held bigint;
BEGIN
    INSERT INTO interlock_registers VALUES (ns, register, 0) ON CONFLICT DO NOTHING;
    SELECT value INTO held FROM interlock_registers WHERE namespace = ns AND name = register FOR UPDATE;
    UPDATE interlock_registers SET value = greatest(value, n) WHERE namespace = ns AND name = register;
    RETURN held;
END $$;
