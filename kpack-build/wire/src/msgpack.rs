//! Reads MessagePack in place.

/// Bytes that are read once, from start to end.
pub trait Input {
    /// The next `size` bytes, at most eight, as a big-endian number.
    fn number(&mut self, size: usize) -> Option<u64>;

    /// Passes over `size` bytes.
    fn pass(&mut self, size: u64) -> Option<()>;
}

impl Input for &[u8] {
    fn number(&mut self, size: usize) -> Option<u64> {
        let mut number = 0;
        for &byte in self.split_off(..size)? {
            number = number << 8 | u64::from(byte);
        }
        Some(number)
    }

    fn pass(&mut self, size: u64) -> Option<()> {
        *self = self.get(usize::try_from(size).ok()?..)?;
        Some(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Uint,
    Int,
    Str,
    Array,
    Map,
    Other,
    Invalid,
}

/// What a first byte from 0xc0 to 0xdf says of its value.
#[derive(Clone, Copy)]
struct Format {
    kind: Kind,
    /// The width of the number that follows the first byte.
    width: u8,
    /// How many bytes the value has beyond those that the number counts.
    extra: u8,
}

impl Format {
    /// The formats of one kind are consecutive, and each has twice the width of the one before.
    const fn of(first: u8) -> Self {
        match first {
            0xc1 => Self::counted(Kind::Invalid, 0),
            0xc4..=0xc6 => Self::counted(Kind::Other, 1 << (first - 0xc4)),
            // An extension has a byte for its type.
            0xc7..=0xc9 => Self {
                kind: Kind::Other,
                width: 1 << (first - 0xc7),
                extra: 1,
            },
            0xca..=0xcb => Self::fixed(4 << (first - 0xca)),
            0xcc..=0xcf => Self::counted(Kind::Uint, 1 << (first - 0xcc)),
            0xd0..=0xd3 => Self::counted(Kind::Int, 1 << (first - 0xd0)),
            0xd4..=0xd8 => Self::fixed(1 + (1 << (first - 0xd4))),
            0xd9..=0xdb => Self::counted(Kind::Str, 1 << (first - 0xd9)),
            0xdc..=0xdd => Self::counted(Kind::Array, 2 << (first - 0xdc)),
            0xde..=0xdf => Self::counted(Kind::Map, 2 << (first - 0xde)),
            _ => Self::fixed(0),
        }
    }

    const fn counted(kind: Kind, width: u8) -> Self {
        Self {
            kind,
            width,
            extra: 0,
        }
    }

    const fn fixed(size: u8) -> Self {
        Self {
            kind: Kind::Other,
            width: 0,
            extra: size,
        }
    }
}

/// [`Format::of`] each byte from 0xc0 on. The table is smaller than that function's code.
const FORMATS: [Format; 32] = {
    let mut formats = [Format::fixed(0); 32];
    let mut index = 0;
    while index < formats.len() {
        formats[index] = Format::of(0xc0 + index as u8);
        index += 1;
    }
    formats
};

/// The start of a value.
struct Head {
    kind: Kind,
    /// The integer itself, or the length of what follows.
    number: u64,
}

impl Head {
    fn read(input: &mut impl Input) -> Option<Self> {
        let first = input.number(1)?;
        Some(match first {
            0x00..=0x7f => Self {
                kind: Kind::Uint,
                number: first,
            },
            0x80..=0x8f => Self {
                kind: Kind::Map,
                number: first & 0xf,
            },
            0x90..=0x9f => Self {
                kind: Kind::Array,
                number: first & 0xf,
            },
            0xa0..=0xbf => Self {
                kind: Kind::Str,
                number: first & 0x1f,
            },
            0xc0..=0xdf => {
                let Format {
                    mut kind,
                    width,
                    extra,
                } = FORMATS[first as usize & 0x1f];
                let number = input.number(width.into())? + u64::from(extra);
                // A writer may use a signed format for a number that is not negative.
                if kind == Kind::Int && number >> (8 * width - 1) == 0 {
                    kind = Kind::Uint;
                }
                Self { kind, number }
            }
            _ => Self {
                kind: Kind::Int,
                number: 0,
            },
        })
    }
}

/// Passes over one whole value, and reads no byte beyond it.
pub fn skip(input: &mut impl Input) -> Option<()> {
    let mut pending: u64 = 1;
    while pending > 0 {
        pending -= 1;
        let head = Head::read(input)?;
        match head.kind {
            Kind::Uint | Kind::Int => {}
            Kind::Str | Kind::Other => input.pass(head.number)?,
            Kind::Array => pending = pending.saturating_add(head.number),
            Kind::Map => pending = pending.saturating_add(2 * head.number),
            Kind::Invalid => return None,
        }
    }
    Some(())
}

/// One whole value. Each accessor gives `None` for a value of another type. The default is absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value<'a>(&'a [u8]);

impl<'a> Value<'a> {
    /// The value at the start of `bytes`, which is absent unless it is whole.
    pub fn new(bytes: &'a [u8]) -> Self {
        Items(bytes).next().unwrap_or_default()
    }

    /// Its encoding.
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// Whether it is absent or nil.
    pub fn is_none(self) -> bool {
        matches!(self.0, [] | [0xc0])
    }

    /// Whether it is the boolean `true`.
    pub fn is_true(self) -> bool {
        matches!(self.0, [0xc3])
    }

    /// An integer that is not negative.
    pub fn uint(mut self) -> Option<u64> {
        let head = Head::read(&mut self.0)?;
        if head.kind == Kind::Uint {
            Some(head.number)
        } else {
            None
        }
    }

    /// What follows the head, in a value of this `kind`.
    fn body(mut self, kind: Kind) -> Option<&'a [u8]> {
        let head = Head::read(&mut self.0)?;
        if head.kind == kind {
            Some(self.0)
        } else {
            None
        }
    }

    /// The bytes of a string. Loaders do not take the binary type for one.
    pub fn str(self) -> Option<&'a [u8]> {
        self.body(Kind::Str)
    }

    /// The elements of an array.
    pub fn array(self) -> Option<Items<'a>> {
        self.body(Kind::Array).map(Items)
    }

    /// The keys and values of a map.
    pub fn map(self) -> Option<Pairs<'a>> {
        self.body(Kind::Map).map(|body| Pairs(Items(body)))
    }

    /// The value of a map under `key`, which may be absent.
    pub fn get(self, key: &[u8]) -> Self {
        for (other, value) in self.map().unwrap_or_default() {
            if other == key {
                return value;
            }
        }
        Self::default()
    }

    /// Like [`get`](Self::get), for one of the format's own keys.
    pub fn field(self, key: &str) -> Self {
        self.get(key.as_bytes())
    }

    /// Stores the value of each key of `fields` in the place beside it. It passes over the map only once,
    /// since one value can be nearly all of a table of contents.
    pub fn read_fields(self, fields: &mut [(&str, &mut Self)]) {
        for (key, value) in self.map().unwrap_or_default() {
            for (wanted, place) in &mut *fields {
                if wanted.as_bytes() == key {
                    **place = value;
                }
            }
        }
    }
}

/// The elements of an array. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Items<'a>(&'a [u8]);

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let start = self.0;
        skip(&mut self.0)?;
        start.get(..start.len() - self.0.len()).map(Value)
    }
}

/// The entries of a map whose keys are strings. Loaders pass over the others. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Pairs<'a>(Items<'a>);

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a [u8], Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let key = self.0.next()?;
            let value = self.0.next()?;
            if let Some(key) = key.str() {
                return Some((key, value));
            }
        }
    }
}
