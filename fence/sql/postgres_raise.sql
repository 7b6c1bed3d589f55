INSERT INTO interlock_fences AS fence (resource, token) VALUES ($1, $2)
ON CONFLICT (resource) DO UPDATE SET token = GREATEST(fence.token, excluded.token)
RETURNING token
