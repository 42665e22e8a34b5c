-- Every operation on the shared state. Redis runs a script atomically.
--
-- ARGV is the server's run id, a request in JSON, and 1 if the server has an append-only file.
-- The reply is the stored format, a status, the epoch, the revision, the operation's results, and
-- the records if the caller's copy is stale.
--
-- The record `whole` says that no other is missing. The operator puts it there. It is lost when
-- they may have been, and comes back with a caller's copy of them.

local meta, spent, records = unpack(KEYS)
local run, request = ARGV[1], cjson.decode(ARGV[2])
local operation = request.operation

local format, known_run, since, epoch =
  unpack(redis.call('HMGET', meta, 'format', 'run', 'since', 'epoch'))
if format and tonumber(format) ~= request.format then
  return { tonumber(format) or 0, '', '', 0, {}, {} }
end
local revision = tonumber(redis.call('HGET', records, 'revision'))

-- Another run id means a restart or a failover, and either may have lost the latest writes.
-- A key without its marker was evicted or deleted. Each such loss starts a new epoch.
if known_run ~= run or not revision or not redis.call('ZSCORE', spent, 'intact') then
  local time = redis.call('TIME')
  if known_run ~= run and ARGV[3] ~= '1' then redis.call('HDEL', records, 'whole') end
  since = math.max(tonumber(time[1]), operation.now or 0, tonumber(since) or 0) + 1
  epoch, revision = run .. ':' .. time[1] .. ':' .. time[2], 0
  redis.call('HSET', meta, 'format', request.format, 'run', run, 'since', since, 'epoch', epoch)
  redis.call('ZADD', spent, '+inf', 'intact')
  redis.call('HSET', records, 'revision', revision)
end

local function changed()
  revision = redis.call('HINCRBY', records, 'revision', 1)
  return 'changed'
end

-- A record is a JSON array that starts with its level. Only a higher level replaces one.
local function put(field, record)
  local old = redis.call('HGET', records, field)
  if old and cjson.decode(old)[1] >= cjson.decode(record)[1] then return 'unchanged' end
  redis.call('HSET', records, field, record)
  return changed()
end

local function purge_mark(expires)
  local field = 'purged:' .. math.floor(expires / operation.purge_span)
  return tonumber(redis.call('HGET', meta, field)) or -1, field
end

local function purge()
  local old = redis.call(
    'ZRANGEBYSCORE', spent, '-inf', operation.now, 'WITHSCORES', 'LIMIT', 0, operation.purge_batch)
  for i = 1, #old, 2 do
    local expires = tonumber(old[i + 1])
    local mark, field = purge_mark(expires)
    redis.call('ZREM', spent, old[i])
    if mark < expires then redis.call('HSET', meta, field, expires) end
  end
end

local function spend(id, valid_from, expires)
  if expires <= operation.now then return 'expired' end
  -- A full Redis refuses only a script's first write, so this lets it free memory and go on.
  purge()
  if redis.call('ZADD', spent, 'NX', expires, 'id:' .. id) == 0 then return 'replayed' end
  if valid_from < tonumber(since) or expires <= purge_mark(expires) then return 'forgotten' end
  return 'fresh'
end

-- A caller from an earlier epoch must bring its copy of the records before it is answered.
if request.epoch ~= '' and request.epoch ~= epoch then
  if not request.restore then return { request.format, 'lost', epoch, revision, {}, {} } end
  for _, entry in ipairs(request.restore) do put(unpack(entry)) end
end

if operation.vouch and put('whole', '[0]') == 'changed' and operation.declared_new then
  redis.call('HSET', meta, 'since', 0)
end

local results = {}
if operation.put then
  results[1] = put(unpack(operation.put))
elseif operation.remove then
  results[1] = redis.call('HDEL', records, operation.remove) == 1 and changed() or 'unchanged'
else
  for i, single_use in ipairs(operation.spends or {}) do results[i] = spend(unpack(single_use)) end
end

if request.epoch == epoch and request.revision == revision then
  return { request.format, 'current', epoch, revision, results, {} }
end
return { request.format, 'stale', epoch, revision, results, redis.call('HGETALL', records) }
