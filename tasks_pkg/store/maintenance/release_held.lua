-- Admits the jobs whose back-off is over, and fires the hook `time_passed`.
-- Returns whether it ran out of budget, and so may have left some.
local admission = require('store.lifecycle.admission')
local budget = require('store.scripting.budget')

admission.release_due()
return budget.is_spent()
