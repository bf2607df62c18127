//! Choosing among rows.

use time::UtcDateTime;

use crate::audit::row::Row;
use crate::core::json::word;

/// Which rows are wanted. An empty list wants all.
pub struct Filter {
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
    pub principal: Option<String>,
    pub servers: Vec<String>,
    /// Names of children's tools, with or without `SERVER/`, of Methods, or of the gateway's three tools.
    pub tools: Vec<String>,
    pub decisions: Vec<String>,
    pub outcomes: Vec<String>,
    /// Only the attempts that the shadow would have decided otherwise.
    pub shadow_differs: bool,
    /// Whether `recovery` records are rows too. Only the dates select among them, since they are about every call.
    pub recoveries: bool,
}

impl Filter {
    pub fn wants(&self, row: &Row) -> bool {
        let time = row.timestamp.time();
        if self.since.is_some_and(|since| time < since) || self.until.is_some_and(|until| time > until) {
            return false;
        }
        if row.recovery.is_some() {
            return self.recoveries;
        }
        let names = row.names();
        let tool_names = [names.child_tool, names.method, names.tool];
        let is_wanted_tool =
            tool_names.into_iter().any(|name| accepts(&self.tools, name)) || self.tools.contains(&row.target());
        is_wanted_tool
            && (!self.shadow_differs || row.shadow_difference().is_some())
            && accepts(self.principal.as_slice(), row.principal())
            && accepts(&self.servers, names.server)
            && accepts(&self.decisions, row.verdict().as_ref().map(word).as_deref())
            && accepts(&self.outcomes, row.ending().as_deref())
    }
}

fn accepts(wanted: &[String], found: Option<&str>) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| Some(wanted.as_str()) == found)
}
