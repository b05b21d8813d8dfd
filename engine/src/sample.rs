//! The share of something that is kept.

use rand::{Rng, RngExt};

const WHOLE: u32 = 1_000_000;

/// In millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, serde::Serialize, serde::Deserialize)]
pub struct Sample(pub(crate) u32);

impl Sample {
    pub const ALL: Sample = Sample(WHOLE);

    pub fn of_millionths(millionths: u32) -> Sample {
        Sample(millionths.min(WHOLE))
    }

    /// `draw` must be evenly spread.
    #[inline]
    pub fn keeps(self, draw: u32) -> bool {
        u64::from(draw) * u64::from(WHOLE) < u64::from(self.0) << u32::BITS
    }

    pub fn share(self) -> f64 {
        f64::from(self.0) / f64::from(WHOLE)
    }

    /// How many one that was kept stands for. It is rounded at random, so that sums come out right.
    pub fn weight(self, rng: &mut impl Rng) -> u64 {
        ((WHOLE + rng.random_range(0..self.0)) / self.0).into()
    }
}

impl ArchivedSample {
    pub fn get(&self) -> Sample {
        Sample(self.0.to_native())
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    #[test]
    fn what_is_kept_adds_up_to_all() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut total = |sample: Sample| -> u64 {
            (0..100_000).map(|_| if sample.keeps(rng.random()) { sample.weight(&mut rng) } else { 0 }).sum()
        };
        assert_eq!([total(Sample::ALL), total(Sample(0))], [100_000, 0]);
        assert!([Sample(300_000), Sample(700_000)].into_iter().all(|sample| total(sample).abs_diff(100_000) < 1500));
    }
}
