-- A locking read sees the latest token, whatever the transaction's snapshot.
SELECT token FROM interlock_fences WHERE resource = ? FOR UPDATE
