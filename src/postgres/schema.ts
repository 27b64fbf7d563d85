// The tables and functions are a stored format. A later version must keep these functions working,
// because old and new instances share the database during a deploy.

const IS_INSTALLED = `to_regprocedure('reqlock.format_version()') IS NOT NULL`;

const TABLES = `
  -- Always empty, so a row that refers to it cannot commit.
  CREATE TABLE reqlock.never (id boolean PRIMARY KEY CHECK (false));

  CREATE TABLE reqlock.records (
    key_hash bytea PRIMARY KEY,
    -- Empty if any work matches.
    fingerprint text NOT NULL,
    -- JSON in UTF-8. As bytes, it does not depend on the encoding of the database.
    result bytea,
    expires_at timestamptz,
    unfinished boolean
      CONSTRAINT reqlock_work_is_unfinished REFERENCES reqlock.never DEFERRABLE INITIALLY DEFERRED
  );
  CREATE INDEX records_expiry ON reqlock.records (expires_at) WHERE expires_at IS NOT NULL;`;

const CLAIM = `
  -- Takes '<key hash> <fingerprint>'. Returns 'claimed', 'busy' or 'done <fingerprint> <result>'.
  CREATE FUNCTION reqlock.claim(request text) RETURNS text LANGUAGE plpgsql AS $claim$
  DECLARE
    hash bytea := decode(split_part(request, ' ', 1), 'hex');
    moment timestamptz := clock_timestamp();
    reply text;
  BEGIN
    -- The primary key is the guarantee. The lock only keeps a duplicate from waiting on it.
    IF pg_try_advisory_xact_lock(('x' || left(request, 16))::bit(64)::bigint) THEN
      INSERT INTO reqlock.records AS stored (key_hash, fingerprint, unfinished)
      VALUES (hash, split_part(request, ' ', 2), true)
      ON CONFLICT (key_hash) DO UPDATE
        SET fingerprint = excluded.fingerprint, result = NULL, expires_at = NULL, unfinished = true
        WHERE stored.expires_at <= moment;
      IF FOUND THEN RETURN 'claimed'; END IF;
    END IF;
    -- Only a duplicate reads. Under SERIALIZABLE, a read makes unrelated transactions conflict.
    SELECT 'done ' || fingerprint || ' ' || encode(result, 'base64') INTO reply
    FROM reqlock.records WHERE key_hash = hash AND expires_at > moment;
    RETURN coalesce(reply, 'busy');
  END $claim$;`;

const FINISH = `
  -- Takes '<key hash> <retention in ms> <result>'. Returns 'finished'.
  CREATE FUNCTION reqlock.finish(request text) RETURNS text LANGUAGE plpgsql AS $finish$
  DECLARE
    had_claim boolean;
  BEGIN
    -- An UPDATE would count as a read under SERIALIZABLE, and an upsert does not.
    INSERT INTO reqlock.records AS stored (key_hash, fingerprint, unfinished)
    VALUES (decode(split_part(request, ' ', 1), 'hex'), '', true)
    ON CONFLICT (key_hash) DO UPDATE
      SET result = decode(split_part(request, ' ', 3), 'base64'), unfinished = NULL,
        expires_at = clock_timestamp() + split_part(request, ' ', 2)::float8 * interval '1 ms'
      WHERE stored.unfinished
    RETURNING unfinished IS NULL INTO had_claim;
    IF had_claim THEN RETURN 'finished'; END IF;
    RAISE 'reqlock: the claim was rolled back before its work had finished' USING ERRCODE = 'RL001';
  END $finish$;`;

const SWEEP = `
  -- Takes the most rows to delete, and returns how many it deleted.
  CREATE FUNCTION reqlock.sweep(request text) RETURNS text LANGUAGE sql AS $sweep$
    WITH deleted AS (
      DELETE FROM reqlock.records WHERE key_hash = ANY (ARRAY(
        SELECT key_hash FROM reqlock.records WHERE expires_at <= statement_timestamp()
        ORDER BY expires_at LIMIT request::integer FOR UPDATE SKIP LOCKED
      )) RETURNING 1
    ) SELECT count(*)::text FROM deleted
  $sweep$;`;

/**
 * The SQL that installs what `commitOnce` needs, for the application's own migrations. It is one
 * statement, which is safe to run again and from several instances at once.
 */
export const schema: string = `DO $reqlock$
BEGIN
  IF ${IS_INSTALLED} THEN RETURN; END IF;
  PERFORM pg_advisory_xact_lock(x'7265716c6f636b'::bigint);
  -- Reading a table makes this session notice what another installed while it waited.
  PERFORM FROM pg_catalog.pg_namespace LIMIT 1;
  IF ${IS_INSTALLED} THEN RETURN; END IF;

  -- IF NOT EXISTS would ask for the right to create schemas, even where this one is there.
  IF to_regnamespace('reqlock') IS NULL THEN CREATE SCHEMA reqlock; END IF;
${TABLES}
${CLAIM}
${FINISH}
${SWEEP}

  -- A function, because a dump of the schema alone would lose a row.
  CREATE FUNCTION reqlock.format_version() RETURNS integer LANGUAGE sql AS 'SELECT 1';
END $reqlock$;
`;
