-- Has Orthanc forward each MR series of a prostate study to the node.
-- Name this file in "LuaScripts", and the node as "node" in "DicomModalities".

local WORDS = { 'prosta', 'pi%-?rads' }

local function names_prostate(...)
   local text = string.lower(table.concat({ ... }, ' '))
   for _, word in ipairs(WORDS) do
      if string.find(text, word) then return true end
   end
   return false
end

-- The node's results have other modalities, so they are not sent back to it.
function OnStableSeries(seriesId, tags)
   if tags.Modality ~= 'MR' then return end
   local study = ParseJson(RestApiGet('/series/' .. seriesId .. '/study')).MainDicomTags
   if names_prostate(study.StudyDescription or '', tags.BodyPartExamined or '') then
      -- As a job, which Orthanc keeps, and which can be resubmitted if the node was down.
      RestApiPost('/modalities/node/store', DumpJson({ Resources = { seriesId }, Synchronous = false }))
   end
end
