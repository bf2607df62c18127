//! Reading the caller from the claims of a token whose signature is good.

use serde_json::{Map, Value};

use super::token::TokenError;
use crate::core::policy::entities::Principal;

pub type Claims = Map<String, Value>;

/// Which claims name the caller. Each is a claim's exact name, or else a dotted path.
pub struct ClaimNames {
    pub principal: String,
    pub groups: String,
}

impl ClaimNames {
    pub fn principal(&self, claims: &Claims) -> Result<Principal, TokenError> {
        let name = find(claims, &self.principal)
            .and_then(Value::as_str)
            .filter(|name| !name.is_empty());
        let name = name.ok_or(TokenError::Principal)?.to_owned();
        if find(claims, "cnf").is_some() {
            return Err(TokenError::Bound);
        }
        if self.groups_are_elsewhere(claims) {
            return Err(TokenError::GroupsLeftOut);
        }
        let scopes = names(find(claims, "scope").or(find(claims, "scp")))?;
        Ok(Principal {
            name,
            // Unreadable groups refuse the token. Leaving them out could carry a caller past a `forbid`.
            groups: names(find(claims, &self.groups))?
                .into_iter()
                .map(str::to_owned)
                .collect(),
            scopes: scopes
                .iter()
                .flat_map(|list| list.split_whitespace())
                .map(str::to_owned)
                .collect(),
        })
    }

    /// An issuer that has no room for all of a user's groups leaves a pointer in their place: OpenID Connect's
    /// `_claim_names`, or Entra ID's `hasgroups`.
    fn groups_are_elsewhere(&self, claims: &Claims) -> bool {
        let outermost = self.groups.split('.').next().unwrap_or_default();
        let pointers = claims.get("_claim_names").and_then(Value::as_object);
        pointers.is_some_and(|pointers| pointers.contains_key(&self.groups) || pointers.contains_key(outermost))
            || self.groups == "groups" && find(claims, "hasgroups").is_some_and(|has| *has != false && has != "false")
    }
}

fn find<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    let by_path = || {
        let (outermost, inner) = name.split_once('.')?;
        inner
            .split('.')
            .try_fold(claims.get(outermost)?, |value, key| value.get(key))
    };
    claims.get(name).or_else(by_path).filter(|value| !value.is_null())
}

/// A claim that is one name or a list of them.
fn names(claim: Option<&Value>) -> Result<Vec<&str>, TokenError> {
    let items = claim.map_or(&[][..], |claim| {
        claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice)
    });
    items
        .iter()
        .map(|item| item.as_str().ok_or(TokenError::Claims))
        .collect()
}
