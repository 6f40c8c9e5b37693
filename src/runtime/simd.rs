//! Run-time selection of the SIMD instruction set.

/// Evaluates `$body` with `$simd` bound to the token of the current thread's instruction set.
///
/// SSE4.2 uses the SSE2 code: it adds no useful floating-point instruction, and would take a
/// quarter of the build time.
#[cfg(target_arch = "x86_64")]
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {{
        let level = $crate::runtime::simd_level();
        if let Some(token) = level.as_avx512() {
            vectorized!(token, $simd => $body)
        } else if let Some(token) = level.as_avx2() {
            vectorized!(token, $simd => $body)
        } else {
            let token = level.as_sse2().expect("every x86-64 processor has SSE2");
            vectorized!(token, $simd => $body)
        }
    }};
    ($token:ident, $simd:pat => $body:expr) => {{
        let $simd = $token;
        fearless_simd::Simd::vectorize($token, #[inline(always)] || $body)
    }};
}
#[cfg(not(target_arch = "x86_64"))]
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::runtime::simd_level(), $simd => $body)
    };
}
pub(crate) use vectorized;
