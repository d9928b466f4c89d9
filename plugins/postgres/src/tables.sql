SELECT c.oid::regclass AS name,
    CASE c.relkind
        WHEN 'r' THEN 'table'
        WHEN 'p' THEN 'partitioned table'
        WHEN 'f' THEN 'foreign table'
        WHEN 'v' THEN 'view'
        WHEN 'm' THEN 'materialized view'
    END AS kind,
    nullif(c.reltuples, -1)::bigint AS estimated_rows,
    d.description AS comment
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_catalog.pg_description d
    ON (d.objoid, d.classoid, d.objsubid) = (c.oid, c.tableoid, 0)
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm')
    AND NOT c.relispartition
    AND CASE
        WHEN $1::text IS NULL THEN n.nspname !~ '^(pg_|information_schema$)'
        -- The cast fails for a schema that does not exist.
        ELSE n.oid = quote_ident($1)::regnamespace
    END
ORDER BY n.nspname, c.relname
