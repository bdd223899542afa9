//! Derives the handling of each option from its type: how a flag combines with a policy file, and
//! which of its values are paths.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// The type of a field in an options struct, which holds any number of values.
pub(super) trait OptionField {
    /// Combines what a policy file gave, which is `self`, with what the command line gave.
    fn merge_flags(&mut self, flag: Self);

    /// Returns the paths on the host that the field's values hold.
    fn host_paths(&mut self) -> Vec<&mut PathBuf>;
}

/// The type of one value of an option.
pub(super) trait OptionValue {
    /// Returns the path on the host that the value holds, if any. In a policy file, that path must
    /// not be empty, and it starts from the file's folder if it is relative.
    fn host_path(&mut self) -> Option<&mut PathBuf>;
}

/// A flag adds to the file's list.
impl<T: OptionValue> OptionField for Vec<T> {
    fn merge_flags(&mut self, flag: Self) {
        self.extend(flag);
    }

    fn host_paths(&mut self) -> Vec<&mut PathBuf> {
        self.iter_mut().filter_map(T::host_path).collect()
    }
}

/// A flag replaces the file's single value.
impl<T: OptionValue> OptionField for Option<T> {
    fn merge_flags(&mut self, flag: Self) {
        if flag.is_some() {
            *self = flag;
        }
    }

    fn host_paths(&mut self) -> Vec<&mut PathBuf> {
        self.iter_mut().filter_map(T::host_path).collect()
    }
}

/// A flag whose value is optional replaces the file's value only if it has one. Otherwise a bare
/// `--sandbox` would weaken a file's `sandbox = "strict"`.
impl<T: OptionValue> OptionField for Option<Option<T>> {
    fn merge_flags(&mut self, flag: Self) {
        if self.is_none() || matches!(flag, Some(Some(_))) {
            *self = flag;
        }
    }

    fn host_paths(&mut self) -> Vec<&mut PathBuf> {
        self.iter_mut().flatten().filter_map(T::host_path).collect()
    }
}

/// A flag adds to the file's table, and replaces an entry of the same name.
impl<T: OptionValue> OptionField for BTreeMap<String, T> {
    fn merge_flags(&mut self, flag: Self) {
        self.extend(flag);
    }

    fn host_paths(&mut self) -> Vec<&mut PathBuf> {
        self.values_mut().filter_map(T::host_path).collect()
    }
}

impl OptionValue for PathBuf {
    fn host_path(&mut self) -> Option<&mut PathBuf> {
        Some(self)
    }
}

/// Implements [`OptionValue`] for types that hold no path on the host.
macro_rules! holds_no_path {
    ($($type:ty),*) => {
        $(impl $crate::spec::option_types::OptionValue for $type {
            fn host_path(&mut self) -> Option<&mut std::path::PathBuf> {
                None
            }
        })*
    };
}
pub(super) use holds_no_path;

holds_no_path!(String, u16, u32);

/// Declares a struct as it is written, and implements [`OptionField`] for it field by field, so
/// that no field can be left out.
macro_rules! options_struct {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl $crate::spec::option_types::OptionField for $name {
            fn merge_flags(&mut self, flags: Self) {
                $(self.$field.merge_flags(flags.$field);)*
            }

            fn host_paths(&mut self) -> Vec<&mut std::path::PathBuf> {
                let mut paths = Vec::new();
                $(paths.extend(self.$field.host_paths());)*
                paths
            }
        }
    };
}
pub(super) use options_struct;
