//! The similarity of two embedded points as a function of their distance.

/// The curve is fitted at this many evenly spaced distances from 0 to [`MAX_FITTED_DISTANCE`],
/// which are those of umap-learn.
const SAMPLE_COUNT: usize = 300;
const MAX_FITTED_DISTANCE: f64 = 3.0;

/// The fit converges to single precision within this many steps for every `min_dist` in [0, 1].
const GAUSS_NEWTON_STEPS: usize = 24;

/// The similarity 1 / (1 + a·d^(2b)) of two points at the distance d.
#[derive(Debug, Clone, Copy)]
pub(super) struct SimilarityCurve {
    pub a: f32,
    pub b: f32,
}

impl SimilarityCurve {
    /// Returns the least-squares fit to the function that is 1 up to `min_dist`, and decays
    /// exponentially beyond it.
    pub fn fit(min_dist: f64) -> Self {
        // The curve is a logistic function of ln(d), with the intercept ln(a) and the slope 2b.
        let (mut intercept, mut slope) = (0.0_f64, 2.0_f64);
        for _ in 0..GAUSS_NEWTON_STEPS {
            // These sums are the normal equations of a weighted linear regression on ln(d).
            let [mut sum_w, mut sum_wx, mut sum_wxx, mut sum_wy, mut sum_wxy] = [0.0; 5];
            // The distance 0 is skipped, because every curve is exact there.
            for i in 1..SAMPLE_COUNT {
                let distance = MAX_FITTED_DISTANCE * i as f64 / (SAMPLE_COUNT - 1) as f64;
                let x = distance.ln();
                let similarity = 1.0 / (1.0 + (intercept + slope * x).exp());
                let residual = (min_dist - distance).exp().min(1.0) - similarity;
                let derivative = similarity * (similarity - 1.0);
                sum_w += derivative * derivative;
                sum_wx += derivative * derivative * x;
                sum_wxx += derivative * derivative * x * x;
                sum_wy += derivative * residual;
                sum_wxy += derivative * residual * x;
            }
            let determinant = sum_w * sum_wxx - sum_wx * sum_wx;
            intercept += (sum_wxx * sum_wy - sum_wx * sum_wxy) / determinant;
            slope += (sum_w * sum_wxy - sum_wx * sum_wy) / determinant;
        }
        // Rounding to single precision hides the last-bit differences between math libraries.
        Self { a: intercept.exp() as f32, b: (slope / 2.0) as f32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fit_matches_scipy_curve_fit() {
        let cases = [
            (0.0, 1.932_808, 0.790_495),
            (0.1, 1.576_943, 0.895_061),
            (0.5, 0.583_03, 1.334_167),
            (1.0, 0.114_976, 1.929_237),
        ];
        for (min_dist, a, b) in cases {
            let curve = SimilarityCurve::fit(min_dist);
            assert!((curve.a - a).abs() < 1e-4 && (curve.b - b).abs() < 1e-4, "{curve:?}");
        }
    }
}
