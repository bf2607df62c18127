//! What a running console is made of.

use std::sync::Arc;

use super::activity::SharedActivity;
use super::live_policy::LivePolicy;
use super::sessions::Sessions;
use super::site::Site;
use crate::approver::PendingRequests;
use crate::ledger::Store;

pub struct Console {
    pub site: Site,
    pub sessions: Sessions,
    pub policy: LivePolicy,
    pub store: Arc<dyn Store>,
    pub requests: PendingRequests,
    pub activity: SharedActivity,
}
