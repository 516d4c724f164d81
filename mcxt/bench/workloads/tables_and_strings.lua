-- Builds records, indexes them, turns them into text and parses them back, while short-lived
-- trees keep the collector busy. Returns a checksum.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function size(node)
  if not node[1] then return 1 end
  return 1 + size(node[1]) + size(node[2])
end

local checksum = 0
for round = 1, 3 do
  local records, by_tag, lines = {}, {}, {}
  for id = 1, 3000 do
    local record = {
      id = id,
      name = "user-" .. round .. "-" .. id,
      note = string.rep("x", id % 200),
      tags = { "t" .. id % 97, "u" .. id % 13 },
    }
    records[id] = record
    for _, tag in ipairs(record.tags) do
      by_tag[tag] = by_tag[tag] or {}
      table.insert(by_tag[tag], record)
    end
    lines[id] = record.name .. "," .. table.concat(record.tags, ",") .. "," .. record.note
  end
  for _, line in ipairs(lines) do
    local fields = {}
    for field in line:gmatch("[^,]+") do fields[#fields + 1] = field:upper() end
    checksum = checksum + #fields + #fields[1]
  end
  for _ = 1, 10 do checksum = checksum + size(tree(9)) end
  checksum = checksum + #by_tag.t1 + #records
end
return checksum
