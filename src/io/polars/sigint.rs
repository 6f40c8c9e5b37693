//! Cancellation of running calls on Ctrl-C.
//!
//! Python's handler only records the signal, and Python acts on it after the call returns. A
//! handler that is chained to Python's therefore cancels the core, after which Python raises
//! `KeyboardInterrupt` as usual.

use std::mem::DropGuard;

/// Makes SIGINT cancel the running calls, until the returned guard is dropped.
#[must_use]
pub fn install_sigint_handler() -> impl Drop {
    platform::register_call();
    DropGuard::new((), |()| platform::unregister_call())
}

#[cfg(unix)]
mod platform {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicBool, AtomicUsize};
    use std::sync::{Mutex, PoisonError};
    use std::{mem, ptr};

    use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, sigaction, sighandler_t, siginfo_t};

    type Handler = extern "C" fn(c_int);
    type InfoHandler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    /// The number of running calls, and the action that [`handle_sigint`] replaced.
    static STATE: Mutex<(usize, Option<sigaction>)> = Mutex::new((0, None));

    /// The replaced handler, which [`handle_sigint`] must read without a lock. Each signature has
    /// its own variable, so that a handler is never called with the wrong one.
    static PREVIOUS_HANDLER: AtomicUsize = AtomicUsize::new(0);
    static PREVIOUS_INFO_HANDLER: AtomicUsize = AtomicUsize::new(0);
    static TAKES_INFO: AtomicBool = AtomicBool::new(false);

    /// Installs the handler if no other call is running. It is not installed permanently, because
    /// notebooks and `asyncio` can replace it at any time.
    pub fn register_call() {
        let (call_count, previous) = &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner);
        *call_count += 1;
        let current = swap_action(None);
        // An ignored signal remains ignored, and the default action already ends the process.
        let is_chainable = ![SIG_DFL, SIG_IGN, get_own_handler()].contains(&current.sa_sigaction);
        if *call_count == 1 && is_chainable {
            let takes_info = current.sa_flags & SA_SIGINFO != 0;
            let variable = if takes_info { &PREVIOUS_INFO_HANDLER } else { &PREVIOUS_HANDLER };
            variable.store(current.sa_sigaction, SeqCst);
            TAKES_INFO.store(takes_info, SeqCst);

            let mut own_action = current;
            own_action.sa_sigaction = get_own_handler();
            own_action.sa_flags |= SA_SIGINFO;
            *previous = Some(swap_action(Some(&own_action)));
        }
    }

    /// Restores the previous handler after the last call, unless another has been installed since.
    pub fn unregister_call() {
        let (call_count, previous) = &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner);
        *call_count -= 1;
        if *call_count == 0 && swap_action(None).sa_sigaction == get_own_handler() {
            swap_action(previous.as_ref());
        }
    }

    fn get_own_handler() -> sighandler_t {
        handle_sigint as InfoHandler as sighandler_t
    }

    extern "C" fn handle_sigint(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: `TAKES_INFO` selects a variable only after `register_call` has set it, which is
        // before this handler is installed. A variable only holds a handler that `sigaction`
        // reported, neither SIG_DFL nor SIG_IGN, whose SA_SIGINFO flag implies the signature here.
        unsafe {
            if TAKES_INFO.load(SeqCst) {
                let address = PREVIOUS_INFO_HANDLER.load(SeqCst);
                mem::transmute::<usize, InfoHandler>(address)(signal, info, context);
            } else {
                mem::transmute::<usize, Handler>(PREVIOUS_HANDLER.load(SeqCst))(signal);
            }
        }
        // This comes last, so that Python has recorded the signal when the call returns.
        crate::runtime::interrupt();
    }

    /// Returns the current action for SIGINT, and replaces it with `new_action` if that is given.
    fn swap_action(new_action: Option<&sigaction>) -> sigaction {
        // SAFETY: `sigaction` is plain data, valid when zeroed. Both pointers are valid or null,
        // and `new_action` holds either a previously installed action or `handle_sigint`, which
        // only accesses atomics and calls such an action.
        unsafe {
            let mut old_action = mem::zeroed();
            sigaction(SIGINT, new_action.map_or(ptr::null(), ptr::from_ref), &mut old_action);
            old_action
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::sync::Once;

    const CTRL_C_EVENT: u32 = 0;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
    }

    /// Windows chains console handlers itself, so the handler is added once and never removed.
    pub fn register_call() {
        static INSTALLATION: Once = Once::new();
        // SAFETY: the declaration matches kernel32's, and Python never unloads an extension.
        INSTALLATION.call_once(|| unsafe {
            SetConsoleCtrlHandler(handle_console_event, 1);
        });
    }

    pub fn unregister_call() {}

    extern "system" fn handle_console_event(event: u32) -> i32 {
        if event == CTRL_C_EVENT {
            crate::runtime::interrupt();
        }
        // Returning 0 passes the event on to Python's handler.
        0
    }
}
