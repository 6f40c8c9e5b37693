//! Detection of interrupts that raise no OS signal, such as `_thread.interrupt_main`.
//!
//! Python writes the number of each pending signal to its wakeup socket, whether the signal was
//! real or simulated. The Python package passes the other end of that socket to this module.

use std::io::Read;
use std::net::TcpStream;
use std::sync::OnceLock;

const SIGINT: u8 = 2;

static SOCKET: OnceLock<TcpStream> = OnceLock::new();

/// Takes ownership of a non-blocking socket. Only the first call has an effect.
///
/// # Safety
///
/// `descriptor` must be an open stream socket that nothing else closes.
pub unsafe fn set_socket(descriptor: u64) {
    #[cfg(unix)]
    // SAFETY: guaranteed by the caller. `TcpStream` can read from any stream socket.
    let socket = unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor as _) };
    #[cfg(windows)]
    // SAFETY: guaranteed by the caller.
    let socket = unsafe { std::os::windows::io::FromRawSocket::from_raw_socket(descriptor as _) };
    SOCKET.get_or_init(|| socket);
}

/// Discards pending signals, and returns a function that polls for a later SIGINT.
pub fn start_polling() -> impl Fn() -> bool {
    drain_signals();
    drain_signals
}

/// Reads all pending signals, and returns whether SIGINT is among them.
fn drain_signals() -> bool {
    let mut signals = [0; 64];
    let mut has_sigint = false;
    while let Some(Ok(count @ 1..)) = SOCKET.get().map(|mut socket| socket.read(&mut signals)) {
        has_sigint |= signals[..count].contains(&SIGINT);
    }
    has_sigint
}
