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
        Some(self.split_off(..size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn pass(&mut self, size: u64) -> Option<()> {
        self.split_off(..usize::try_from(size).ok()?).map(drop)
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

/// For each first byte from 0xc0 to 0xdf: the kind of value, the width of the number that follows, and
/// what to add to that number.
const FORMATS: [(Kind, u8, u8); 32] = {
    let (mut formats, mut first) = ([(Kind::Other, 0, 0); 32], 0xc0);
    while first <= 0xdf {
        // The formats of one kind are consecutive, and each has twice the width of the one before.
        formats[first - 0xc0] = match first {
            0xc1 => (Kind::Invalid, 0, 0),
            0xc4..=0xc6 => (Kind::Other, 1 << (first - 0xc4), 0),
            0xc7..=0xc9 => (Kind::Other, 1 << (first - 0xc7), 1),
            0xca..=0xcb => (Kind::Other, 0, 4 << (first - 0xca)),
            0xcc..=0xcf => (Kind::Uint, 1 << (first - 0xcc), 0),
            0xd0..=0xd3 => (Kind::Int, 1 << (first - 0xd0), 0),
            0xd4..=0xd8 => (Kind::Other, 0, 1 + (1 << (first - 0xd4))),
            0xd9..=0xdb => (Kind::Str, 1 << (first - 0xd9), 0),
            0xdc..=0xdd => (Kind::Array, 2 << (first - 0xdc), 0),
            0xde..=0xdf => (Kind::Map, 2 << (first - 0xde), 0),
            _ => (Kind::Other, 0, 0),
        };
        first += 1;
    }
    formats
};

/// The start of a value: its kind, and the integer itself or the length of what follows.
fn head(input: &mut impl Input) -> Option<(Kind, u64)> {
    let first = input.number(1)?;
    Some(match first {
        0x00..=0x7f => (Kind::Uint, first),
        0x80..=0x8f => (Kind::Map, first & 0xf),
        0x90..=0x9f => (Kind::Array, first & 0xf),
        0xa0..=0xbf => (Kind::Str, first & 0x1f),
        0xc0..=0xdf => {
            let (kind, width, extra) = FORMATS[first as usize & 0x1f];
            let number = input.number(width.into())? + u64::from(extra);
            let is_unsigned = kind == Kind::Int && number >> (8 * width - 1) == 0;
            (if is_unsigned { Kind::Uint } else { kind }, number)
        }
        _ => (Kind::Int, 0),
    })
}

/// Passes over one whole value, and reads no byte beyond it.
pub fn skip(input: &mut impl Input) -> Option<()> {
    let mut pending: u64 = 1;
    while pending > 0 {
        pending -= 1;
        match head(input)? {
            (Kind::Uint | Kind::Int, _) => {}
            (Kind::Str | Kind::Other, size) => input.pass(size)?,
            (Kind::Array, count) => pending = pending.saturating_add(count),
            (Kind::Map, count) => pending = pending.saturating_add(2 * count),
            (Kind::Invalid, _) => return None,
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
        head(&mut self.0).filter(|head| head.0 == Kind::Uint).map(|head| head.1)
    }

    fn body(mut self, kind: Kind) -> Option<&'a [u8]> {
        (head(&mut self.0)?.0 == kind).then_some(self.0)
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
        self.map().unwrap_or_default().find(|pair| pair.0 == key).unwrap_or_default().1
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
            if let (Some(key), value) = (self.0.next()?.str(), self.0.next()?) {
                return Some((key, value));
            }
        }
    }
}
