std = "lua51"
read_globals = { "redis", "struct", "KEYS", "ARGV" }
-- The prelude names every constant, and each script uses only some of them.
ignore = { "211/[A-Z_]+" }
