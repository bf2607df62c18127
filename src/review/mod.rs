//! The reviewer's analyses that need more than a policy folder: the ledger, the catalog or the Methods.
