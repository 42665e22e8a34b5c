//! Files that have their access list from the start. One that is set later would not close a
//! handle that another user has opened meanwhile.
#![expect(unsafe_code, reason = "std cannot create a file with an access list")]

use std::fs::{File, OpenOptions};
use std::os::windows::io::{AsRawHandle as _, FromRawHandle as _, OwnedHandle};
use std::path::Path;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{GENERIC_WRITE, INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW,
    GetNamedSecurityInfoW, SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetTokenInformation, PSECURITY_DESCRIPTOR, SECURITY_ATTRIBUTES,
    TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES,
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::files::{checked, wide};

/// Opens a file with options that may create it, for its owner alone.
pub fn open_private(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    match options.create(false).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => match create_private(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => options.open(path),
        },
        opened => opened,
    }
}

/// Creates a file for its owner alone, and opens it to write. The name must be free.
pub fn create_private(path: &Path) -> io::Result<File> {
    Descriptor::private("")?.create(path)
}

/// As [`create_private`], for a file that will replace `old`, whose access list it gets.
pub fn create_like(path: &Path, old: &Path) -> io::Result<File> {
    match Descriptor::of(old) {
        // Another process has just moved it away.
        Err(error) if error.kind() == io::ErrorKind::NotFound => create_private(path),
        descriptor => descriptor?.create(path),
    }
}

/// Creates whichever of a folder and those above it are missing, for their owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    for folder in Vec::from_iter(path.ancestors().take_while(|it| !it.is_dir())).into_iter().rev() {
        // Inherited by the files and folders in it.
        let (name, descriptor) = (wide(folder)?, Descriptor::private("OICI")?);
        // SAFETY: the name ends in a zero, and the descriptor outlives the call.
        let made = checked(unsafe { CreateDirectoryW(name.as_ptr(), &descriptor.attributes()) });
        made.or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// A security descriptor that the system allocated.
struct Descriptor(PSECURITY_DESCRIPTOR);

impl Descriptor {
    /// Full control for this user and the system, and nothing from the folder above.
    fn private(inheritance: &str) -> io::Result<Self> {
        let text = format!("D:P(A;{inheritance};FA;;;{})(A;{inheritance};FA;;;SY)\0", user()?);
        let (text, mut made) = (Vec::from_iter(text.encode_utf16()), Self(ptr::null_mut()));
        // SAFETY: the text ends in a zero, and the size may be left unasked.
        checked(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &raw mut made.0,
                ptr::null_mut(),
            )
        })?;
        Ok(made)
    }

    fn of(path: &Path) -> io::Result<Self> {
        let (name, mut found) = (wide(path)?, Self(ptr::null_mut()));
        let (no_user, no_list) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the name ends in a zero, and the descriptor's parts may be left unasked.
        let code = unsafe {
            GetNamedSecurityInfoW(
                name.as_ptr(),
                SE_FILE_OBJECT,
                DACL_SECURITY_INFORMATION,
                no_user,
                no_user,
                no_list,
                no_list,
                &raw mut found.0,
            )
        };
        if code == 0 { Ok(found) } else { Err(io::Error::from_raw_os_error(code.cast_signed())) }
    }

    fn attributes(&self) -> SECURITY_ATTRIBUTES {
        let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
        SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: self.0, bInheritHandle: 0 }
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        let name = wide(path)?;
        // SAFETY: the name ends in a zero, and the descriptor outlives the call.
        let handle = unsafe {
            CreateFileW(
                name.as_ptr(),
                GENERIC_WRITE | FILE_READ_ATTRIBUTES,
                FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                &self.attributes(),
                CREATE_NEW,
                FILE_FLAG_OPEN_REPARSE_POINT,
                ptr::null_mut(),
            )
        };
        checked((handle != INVALID_HANDLE_VALUE).into())?;
        // SAFETY: it was just opened, and nothing else has it.
        Ok(unsafe { File::from_raw_handle(handle) })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is null, or from a call that names this as the way to free it.
        unsafe { LocalFree(self.0) };
    }
}

/// This process's user, as `S-1-5-…`. A file's owner would not do: that of an elevated process's
/// files is the administrators' group.
fn user() -> io::Result<String> {
    // Aligned for a `TOKEN_USER`, with room for the longest identifier after it.
    let mut buffer = [0_usize; 64];
    let (mut token, mut text, mut length) = (ptr::null_mut(), ptr::null_mut(), 0);
    // SAFETY: each result is used only once its call has succeeded. The token is ours to close, the
    // identifier lies in `buffer`, and `text` ends in a zero and is ours to free.
    unsafe {
        checked(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token))?;
        let (token, size) = (OwnedHandle::from_raw_handle(token), size_of_val(&buffer) as u32);
        let start = buffer.as_mut_ptr().cast();
        checked(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            start,
            size,
            &raw mut length,
        ))?;
        checked(ConvertSidToStringSidW((*start.cast::<TOKEN_USER>()).User.Sid, &raw mut text))?;
        let units = Vec::from_iter((0..).map(|at| *text.add(at)).take_while(|unit| *unit != 0));
        LocalFree(text.cast());
        Ok(String::from_utf16_lossy(&units))
    }
}
