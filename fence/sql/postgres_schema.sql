CREATE TABLE IF NOT EXISTS interlock_fences (
  resource bytea PRIMARY KEY,
  token    bigint NOT NULL
)
