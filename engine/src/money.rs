//! Exact amounts of the catalog's currency.

use std::fmt;

use rust_decimal::Decimal;

const DECIMALS: u32 = 9;
pub const NANOS_PER_UNIT: u128 = 10_u128.pow(DECIMALS);
const MAX_WRITTEN_DECIMALS: u32 = 6;
const MAX_WRITTEN_UNITS: u64 = 1_000_000_000_000_000_000;

/// An amount in billionths, so that a CPM with six decimals is a whole number per impression.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    rkyv::Archive,
    rkyv::Serialize,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Money(u128);

impl Money {
    pub const ONE: Money = Money(NANOS_PER_UNIT);
    pub(crate) const DECIMALS: u32 = DECIMALS;
    /// So that one event's fits in 64 bits.
    pub const MAX_PRICE: Money = Money(10_000_000_000 * NANOS_PER_UNIT);

    pub(crate) fn decimal(self) -> Decimal {
        Decimal::try_from_i128_with_scale(self.0.try_into().unwrap_or(i128::MAX), DECIMALS).unwrap_or(Decimal::MAX)
    }

    /// It must have no more than nine decimals.
    pub(crate) fn of_decimal(amount: Decimal) -> Money {
        Money(amount.mantissa().unsigned_abs() * 10_u128.pow(DECIMALS - amount.scale()))
    }

    pub const fn from_nanos(nanos: u128) -> Money {
        Money(nanos)
    }

    pub const fn nanos(self) -> u128 {
        self.0
    }

    /// For amounts that a program has worked out in floating point.
    pub fn parse_rounded(text: &str) -> Result<Money, String> {
        match text.parse::<Decimal>().or_else(|_| Decimal::from_scientific(text)) {
            Ok(amount) if amount.is_sign_positive() && amount <= MAX_WRITTEN_UNITS.into() => {
                Ok(Money::of_decimal(amount.round_dp(MAX_WRITTEN_DECIMALS)))
            }
            _ => Money::parse(text),
        }
    }

    /// Reads a decimal as it is written in a catalog. The error says how to write it instead.
    pub fn parse(text: &str) -> Result<Money, String> {
        let exact = if text.contains(['e', 'E']) { Decimal::from_scientific } else { Decimal::from_str_exact };
        let Ok(amount) = exact(text).map(|amount| amount.normalize()) else {
            return Err(format!(
                "`{text}` is not an amount; write digits and a decimal point only, as in `1234.50`, \
                 with no comma or currency sign"
            ));
        };
        if amount.is_sign_negative() {
            return Err(format!("`{text}` is negative; write zero or more"));
        }
        if amount.scale() > MAX_WRITTEN_DECIMALS {
            return Err(format!("`{text}` has more than {MAX_WRITTEN_DECIMALS} decimals; round it"));
        }
        if amount > Decimal::from(MAX_WRITTEN_UNITS) {
            return Err(format!("`{text}` is too large; the most is {MAX_WRITTEN_UNITS}"));
        }
        Ok(Money::of_decimal(amount))
    }
}

impl ArchivedMoney {
    pub fn get(&self) -> Money {
        Money(self.0.to_native())
    }
}

/// Prints every digit that is not zero, and at least two decimals.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut fraction, mut digits) = ((self.0 % NANOS_PER_UNIT) as u32, Money::DECIMALS as usize);
        while digits > 2 && fraction.is_multiple_of(10) {
            (fraction, digits) = (fraction / 10, digits - 1);
        }
        write!(f, "{}.{fraction:0digits$}", self.0 / NANOS_PER_UNIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_and_printed_exactly() {
        for (written, printed) in [
            ("4.2", "4.20"),
            ("0.000001", "0.000001"),
            ("1e-05", "0.00001"),
            ("4.20000000", "4.20"),
            ("900000000000000.1", "900000000000000.10"),
            ("0", "0.00"),
        ] {
            assert_eq!(Money::parse(written).unwrap().to_string(), printed);
        }
    }

    #[test]
    fn doubtful_amounts_are_refused() {
        for written in ["4,20", "1,000", "$4", "-1", "0.0000001", "", "NaN", "1e25"] {
            assert!(Money::parse(written).is_err(), "{written}");
        }
    }
}
