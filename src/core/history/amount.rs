//! What a call adds to a tally, and what a tally stands at. Both are exact, and never negative.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::core::json::{Json, JsonBuf};
use crate::core::limits::EXACT_INTEGER;
use crate::core::policy::request::Extension;

/// A Cedar `decimal` has four places.
const ONE: u64 = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NumberType {
    Long,
    Decimal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Amount {
    pub r#type: NumberType,
    /// Ones of a `Long`, or ten-thousandths of a `decimal`.
    pub units: u64,
}

/// What one call adds, by the name of each tally that it matches.
pub type Additions = BTreeMap<String, Amount>;

/// A sum of amounts of either type, in ten-thousandths.
pub type Total = u128;

impl NumberType {
    /// The size of its unit in a [`Total`].
    pub fn unit(self) -> Total {
        match self {
            Self::Long => ONE.into(),
            Self::Decimal => 1,
        }
    }

    /// `total` as policy sees it, rounded up. `None` from 2^53 on, and past the greatest `decimal`.
    pub fn amount(self, total: Total) -> Option<Amount> {
        let units = u64::try_from(total.div_ceil(self.unit())).ok()?;
        let limit = match self {
            Self::Long => EXACT_INTEGER,
            Self::Decimal => 1 << 63,
        };
        (units < limit).then_some(Amount { r#type: self, units })
    }
}

impl Amount {
    pub const ONE: Self = Self {
        r#type: NumberType::Long,
        units: 1,
    };

    pub fn total(self) -> Total {
        Total::from(self.units) * self.r#type.unit()
    }

    /// Reads a value of a request. `None` if it is negative, or no number.
    pub fn from_cedar(json: Json<'_>) -> Option<Self> {
        match json.get("__extn").map(|_| json.to()) {
            Some(Ok(Extension::Call { r#fn, arg })) if r#fn == "decimal" => Self::decimal(&arg),
            _ => NumberType::Long.amount(Total::from(json.as_u64()?) * NumberType::Long.unit()),
        }
    }

    fn decimal(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').filter(|(_, fraction)| fraction.len() <= 4)?;
        NumberType::Decimal.amount(format!("{whole}{fraction:0<4}").parse().ok()?)
    }
}

impl Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.r#type {
            NumberType::Long => self.units.fmt(f),
            NumberType::Decimal => write!(f, "{}.{:04}", self.units / ONE, self.units % ONE),
        }
    }
}

/// In a record's `tallies`, a `Long` is a number and a `decimal` is a string.
impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.r#type {
            NumberType::Long => serializer.serialize_u64(self.units),
            NumberType::Decimal => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = JsonBuf::deserialize(deserializer)?;
        let amount = match json.view().as_str() {
            Some(text) => Self::decimal(&text),
            None => Self::from_cedar(json.view()).filter(|amount| amount.r#type == NumberType::Long),
        };
        amount
            .ok_or_else(|| de::Error::custom("expected a whole number, or a decimal as a string, that is not negative"))
    }
}

/// One tally in a request's `context.history`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reading {
    pub before: Amount,
    pub after: Amount,
}

impl Reading {
    /// Reads `context.history`. `None` if it is not written as a gateway writes it.
    pub fn all_of(history: Json<'_>) -> Option<BTreeMap<String, Self>> {
        let reading = |json: Json<'_>| {
            let [before, after] = json.pick(["before", "after"]).map(|amount| Amount::from_cedar(amount?));
            let (before, after) = before.zip(after)?;
            (before.r#type == after.r#type && json.pairs().count() == 2).then_some(Self { before, after })
        };
        history
            .members()
            .map(|(name, json)| Some((name.into_owned(), reading(json)?)))
            .collect()
    }
}
