//! Quantiles of Student's t distribution.

use std::f64::consts::FRAC_PI_2;

/// Returns the `t` for which P(|T| ≤ `t`) = `confidence`, by bisection. `degrees` must be positive.
pub(super) fn find_critical_value(confidence: f64, degrees: usize) -> f64 {
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = f64::midpoint(low, high);
        if compute_central_probability(middle, degrees) < confidence {
            low = middle;
        } else {
            high = middle;
        }
    }
    (degrees as f64).sqrt() * low.tan()
}

/// Returns P(|T| ≤ √`degrees` · tan `angle`), which is the integral of cos^(`degrees` − 1) from 0
/// to `angle`, divided by that to π/2. Integration by parts lowers the power by 2 at each step.
fn compute_central_probability(angle: f64, degrees: usize) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    let (mut probability, mut term, first_degrees) = match degrees % 2 {
        1 => (angle / FRAC_PI_2, sine * cosine / FRAC_PI_2, 1),
        _ => (sine, sine * cosine * cosine / 2.0, 2),
    };
    for step_degrees in (first_degrees..degrees).step_by(2) {
        probability += term;
        term *= cosine * cosine * (step_degrees + 1) as f64 / (step_degrees + 2) as f64;
    }
    probability
}

#[cfg(test)]
mod tests {
    use super::find_critical_value;

    #[test]
    fn critical_value_matches_scipy() {
        let cases = [
            (0.95, 1, 12.70620473617),
            (0.5, 2, 0.81649658093),
            (0.8, 3, 1.63774435370),
            (0.99, 10, 3.16927267262),
            (0.95, 39, 2.02269092004),
            (0.95, 9999, 1.96020126362),
        ];
        for (confidence, degrees, expected) in cases {
            let actual = find_critical_value(confidence, degrees);
            assert!((actual / expected - 1.0).abs() < 1e-9, "{degrees}: {actual} != {expected}");
        }
    }
}
