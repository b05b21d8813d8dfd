//! Between a bidder's price and what it is worth to the publisher.

use rust_decimal::{Decimal, RoundingStrategy};

use crate::money::Money;

/// Prices keep six decimals, so that one impression's is exact.
const PRICE_DECIMALS: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct Conversion {
    rate: Money,
    /// The cash ratio, and for a price by the click the clicks in a thousand impressions.
    weight: Decimal,
}

fn times(amount: Money, factor: Decimal, decimals: u32) -> Money {
    if factor == Decimal::ONE {
        amount
    } else {
        Money::of_decimal(amount.decimal().saturating_mul(factor).round_dp(decimals))
    }
}

impl Conversion {
    pub const NONE: Conversion = Conversion { rate: Money::ONE, weight: Decimal::ONE };

    /// Both shares are in millionths.
    pub fn new(rate: Money, cash_ratio: u32, click_rate: Option<u32>) -> Conversion {
        let clicks = click_rate.map_or(Decimal::ONE, |rate| Decimal::new(rate.into(), 3));
        Conversion {
            rate,
            weight: if cash_ratio == 1_000_000 { clicks } else { Decimal::new(cash_ratio.into(), 6) * clicks },
        }
    }

    pub fn of_rate(rate: Money) -> Conversion {
        Conversion { rate, ..Conversion::NONE }
    }

    pub(crate) fn with_rate(self, rate: Money) -> Conversion {
        Conversion { rate, ..self }
    }

    fn factor(self) -> Decimal {
        if self.rate == Money::ONE { self.weight } else { self.rate.decimal() * self.weight }
    }

    /// Its effective CPM.
    pub fn worth(self, price: Money) -> Money {
        times(price, self.factor(), Money::DECIMALS)
    }

    /// In the catalog's currency, and otherwise unchanged.
    pub fn at_home(self, price: Money) -> Money {
        if self.rate == Money::ONE { price } else { times(price, self.rate.decimal(), PRICE_DECIMALS) }
    }

    /// The greatest price that is worth no more than this.
    pub fn price_within(self, worth: Money) -> Money {
        Money::of_decimal(
            worth.decimal().checked_div(self.factor()).unwrap_or(Decimal::MAX).trunc_with_scale(PRICE_DECIMALS),
        )
    }

    /// The least price that is worth this much.
    pub fn price_for(self, worth: Money) -> Money {
        if self.factor() == Decimal::ONE && worth.nanos().is_multiple_of(1000) {
            return worth;
        }
        let price = worth.decimal().checked_div(self.factor()).unwrap_or(Decimal::MAX);
        Money::of_decimal(price.round_dp_with_strategy(PRICE_DECIMALS, RoundingStrategy::AwayFromZero))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_price_for_a_floor_is_the_least_that_meets_it() {
        let money = |text| Money::parse(text).unwrap();
        for (rate, ratio, clicks) in [
            ("1", 950_000, None),
            ("1.083", 800_000, None),
            ("0.00004", 1_000_000, Some(12_345)),
            ("1", 1_000_000, None),
        ] {
            let conversion = Conversion::new(money(rate), ratio, clicks);
            for floor in ["0.25", "10", "3.333333"].map(money) {
                let price = conversion.price_for(floor);
                assert!(
                    conversion.worth(price) >= floor
                        && conversion.worth(Money::from_nanos(price.nanos() - 1_000_000)) < floor
                );
            }
        }
        assert_eq!(Conversion::new(Money::ONE, 800_000, None).price_for(money("10")), money("12.5"));
    }
}
