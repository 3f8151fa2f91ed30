//! The byte encoding of records. Both ends are one build of regtune, so it carries no version.

use std::io::{self, Read};

pub trait Wire: Sized {
    fn encode(&self, out: &mut Vec<u8>);
    fn decode(input: &mut impl Read) -> io::Result<Self>;

    fn encoded(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.encode(&mut out);
        out
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Wire for $integer {
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
            fn decode(input: &mut impl Read) -> io::Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                input.read_exact(&mut bytes)?;
                Ok(Self::from_le_bytes(bytes))
            }
        }
    )*};
}
integers!(u8, u32, u64, u128);

impl Wire for bool {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
    fn decode(input: &mut impl Read) -> io::Result<Self> {
        Ok(u8::decode(input)? != 0)
    }
}

impl Wire for [u32; 3] {
    fn encode(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.encode(out));
    }
    fn decode(input: &mut impl Read) -> io::Result<Self> {
        Ok([u32::decode(input)?, u32::decode(input)?, u32::decode(input)?])
    }
}

impl<T: Wire> Wire for Option<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.is_some().encode(out);
        self.iter().for_each(|item| item.encode(out));
    }
    fn decode(input: &mut impl Read) -> io::Result<Self> {
        bool::decode(input)?.then(|| T::decode(input)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.len() as u32).encode(out);
        self.iter().for_each(|item| item.encode(out));
    }
    fn decode(input: &mut impl Read) -> io::Result<Self> {
        (0..u32::decode(input)?).map(|_| T::decode(input)).collect()
    }
}

impl Wire for String {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.len() as u32).encode(out);
        out.extend(self.as_bytes());
    }
    fn decode(input: &mut impl Read) -> io::Result<Self> {
        String::from_utf8(Vec::decode(input)?).map_err(io::Error::other)
    }
}

/// Declares structs together with their encoding.
macro_rules! structs {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Wire for $name {
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$field.encode(out);)*
            }
            fn decode(input: &mut impl std::io::Read) -> std::io::Result<Self> {
                Ok(Self { $($field: Wire::decode(input)?,)* })
            }
        }
    )*};
}

/// Declares an enum whose variants each hold one value, together with its encoding.
macro_rules! choice {
    ($(#[$meta:meta])* enum $name:ident { $($(#[$doc:meta])* $variant:ident($type:ty) = $tag:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant($type),)* }

        impl Wire for $name {
            fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant(value) => {
                        out.push($tag);
                        value.encode(out);
                    })*
                }
            }
            fn decode(input: &mut impl std::io::Read) -> std::io::Result<Self> {
                match u8::decode(input)? {
                    $($tag => Ok(Self::$variant(Wire::decode(input)?)),)*
                    tag => Err(std::io::Error::other(format!("unknown record {tag}"))),
                }
            }
        }
    };
}

pub(crate) use {choice, structs};
