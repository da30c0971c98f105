//! Text to [`Datum`], for source files and for `read`. It keeps its own stack, so any nesting is fine.

use std::collections::HashMap;
use std::io;

use crate::datum::{Atom, Datum, Item};
use crate::number::Number;
use crate::port::Input;

pub const CHARACTER_NAMES: [(&str, char); 9] = [
    ("alarm", '\x07'),
    ("backspace", '\x08'),
    ("delete", '\x7f'),
    ("escape", '\x1b'),
    ("newline", '\n'),
    ("null", '\0'),
    ("return", '\r'),
    ("space", ' '),
    ("tab", '\t'),
];

/// The letters that follow a backslash in a string, and what they mean.
pub const ESCAPES: [(char, char); 5] = [('a', '\x07'), ('b', '\x08'), ('n', '\n'), ('r', '\r'), ('t', '\t')];

pub struct ReadError {
    pub line: u32,
    pub message: String,
}

/// Something that has begun and waits for data.
enum Open {
    /// `dot` is the number of elements before the dot, once there is one.
    List {
        dot: Option<usize>,
    },
    Vector,
    Bytevector,
    /// `'` and its like.
    Abbreviation,
    Label(usize),
    /// `#;`
    Comment,
}

struct Pending {
    open: Open,
    line: u32,
    /// Where its items start in the output.
    start: usize,
    length: usize,
}

struct Reader<'a> {
    input: &'a mut Input,
    output: Datum,
    pending: Vec<Pending>,
    /// From a label as written to its number in the output, which is never reused.
    labels: HashMap<String, usize>,
    label_count: usize,
}

/// The next datum, or `None` at the end of the input.
pub fn read(input: &mut Input) -> Result<Option<Datum>, ReadError> {
    let mut reader = Reader { input, output: Vec::new(), pending: Vec::new(), labels: HashMap::new(), label_count: 0 };
    while let Some(first) = reader.next()? {
        if reader.token(first)? && reader.complete()? {
            return Ok(Some(reader.output));
        }
    }
    match reader.pending.last() {
        None => Ok(None),
        Some(Pending { open: Open::List { .. } | Open::Vector | Open::Bytevector, line, .. }) => {
            Err(ReadError { line: *line, message: "this parenthesis is never closed".into() })
        }
        Some(_) => reader.fail("the input ends where a datum should be"),
    }
}

pub fn is_delimiter(character: char) -> bool {
    character.is_whitespace() || matches!(character, '(' | ')' | '"' | ';' | '|')
}

impl Reader<'_> {
    fn fail<T>(&self, message: impl Into<String>) -> Result<T, ReadError> {
        Err(ReadError { line: self.input.line, message: message.into() })
    }

    fn checked<T>(&self, result: io::Result<T>) -> Result<T, ReadError> {
        result.or_else(|error| self.fail(error.to_string()))
    }

    fn next(&mut self) -> Result<Option<char>, ReadError> {
        let next = self.input.read_char();
        self.checked(next)
    }

    fn next_if(&mut self, wanted: impl Fn(char) -> bool) -> Result<Option<char>, ReadError> {
        let next = self.input.peek_char();
        if self.checked(next)?.is_some_and(wanted) { self.next() } else { Ok(None) }
    }

    fn eat(&mut self, wanted: char) -> Result<bool, ReadError> {
        Ok(self.next_if(|next| next == wanted)?.is_some())
    }

    fn take_while(&mut self, mut text: String, wanted: impl Fn(char) -> bool) -> Result<String, ReadError> {
        while let Some(next) = self.next_if(&wanted)? {
            text.push(next);
        }
        Ok(text)
    }

    fn word(&mut self, first: char) -> Result<String, ReadError> {
        self.take_while(first.into(), |next| !is_delimiter(next))
    }

    fn open(&mut self, open: Open) -> Result<bool, ReadError> {
        self.pending.push(Pending { open, line: self.input.line, start: self.output.len(), length: 0 });
        Ok(false)
    }

    fn atom(&mut self, atom: Atom) -> Result<bool, ReadError> {
        self.output.push(Item::Atom(atom));
        Ok(true)
    }

    /// Reads the token that starts with `first`, and says whether it ended a datum.
    fn token(&mut self, first: char) -> Result<bool, ReadError> {
        let abbreviation = match first {
            '\'' => "quote",
            '`' => "quasiquote",
            ',' if self.eat('@')? => "unquote-splicing",
            ',' => "unquote",
            '(' => return self.open(Open::List { dot: None }),
            ')' => return self.close(),
            '#' => return self.hash(),
            '"' => return self.quoted('"').and_then(|text| self.atom(Atom::String(text))),
            '|' => return self.quoted('|').and_then(|name| self.atom(Atom::Symbol(name))),
            ';' => {
                while self.next_if(|next| next != '\n' && next != '\r')?.is_some() {}
                return Ok(false);
            }
            '[' | ']' | '{' | '}' => return self.fail(format!("`{first}` is reserved; use parentheses")),
            _ if first.is_whitespace() => return Ok(false),
            _ => return self.word(first).and_then(|word| self.plain(word)),
        };
        self.output.push(Item::Atom(Atom::Symbol(abbreviation.into())));
        self.open(Open::Abbreviation)
    }

    /// A dot, a number or a symbol.
    fn plain(&mut self, word: String) -> Result<bool, ReadError> {
        if word == "." {
            return match self.pending.last_mut() {
                Some(Pending { open: Open::List { dot: dot @ None }, length: length @ 1.., .. }) => {
                    *dot = Some(*length);
                    Ok(false)
                }
                _ => self.fail("unexpected `.`"),
            };
        }
        match Number::parse(&word, 10) {
            Ok(Some(number)) => self.atom(Atom::Number(number)),
            Ok(None) if word.starts_with('#') => self.fail(format!("unknown syntax `{word}`")),
            Ok(None) => self.atom(Atom::Symbol(if self.input.fold_case { word.to_lowercase() } else { word })),
            Err(reason) => self.fail(format!("{reason}: {word}")),
        }
    }

    fn close(&mut self) -> Result<bool, ReadError> {
        let Some(Pending { open, line, start, length }) = self.pending.pop() else {
            return self.fail("unexpected `)`");
        };
        let item = match open {
            Open::List { dot: None } => Item::List { length, dotted: false, line },
            Open::List { dot: Some(dot) } if length == dot + 1 => Item::List { length: dot, dotted: true, line },
            Open::List { .. } => return self.fail("exactly one datum must follow a `.`"),
            Open::Vector => Item::Vector { length },
            Open::Bytevector => {
                let bytes = self.output.drain(start..).map(|item| match item {
                    Item::Atom(Atom::Number(Number::Exact(byte))) => u8::try_from(byte).ok(),
                    _ => None,
                });
                let Some(bytes) = bytes.collect() else {
                    return self.fail("a bytevector holds integers from 0 to 255");
                };
                Item::Atom(Atom::Bytes(bytes))
            }
            _ => return self.fail("expected a datum before `)`"),
        };
        self.output.push(item);
        Ok(true)
    }

    /// Hands a finished datum to whatever waits for it, and says whether it was the outermost.
    fn complete(&mut self) -> Result<bool, ReadError> {
        while let Some(pending) = self.pending.last_mut() {
            match pending.open {
                Open::Abbreviation => self.output.push(Item::List { length: 2, dotted: false, line: pending.line }),
                Open::Label(_) if matches!(self.output.last(), Some(Item::Reference(_))) => {
                    return self.fail("a label must name a datum, not another label");
                }
                Open::Label(label) => self.output.push(Item::Label(label)),
                Open::Comment => {
                    for item in self.output.drain(pending.start..) {
                        if let Item::Label(label) = item {
                            self.labels.retain(|_, known| *known != label);
                        }
                    }
                    self.pending.pop();
                    return Ok(false);
                }
                Open::List { .. } | Open::Vector | Open::Bytevector => {
                    pending.length += 1;
                    return Ok(false);
                }
            }
            self.pending.pop();
        }
        Ok(true)
    }

    /// What follows a `#`.
    fn hash(&mut self) -> Result<bool, ReadError> {
        match self.next_if(|next| matches!(next, '(' | ';' | '|' | '\\' | '0'..='9'))? {
            Some('(') => self.open(Open::Vector),
            Some(';') => self.open(Open::Comment),
            Some('|') => self.block_comment(),
            Some('\\') => self.character().and_then(|character| self.atom(Atom::Char(character))),
            Some(digit) => self.label(digit),
            None => match &*self.word('#')?.to_ascii_lowercase() {
                "#t" | "#true" => self.atom(Atom::Bool(true)),
                "#f" | "#false" => self.atom(Atom::Bool(false)),
                "#u8" if self.eat('(')? => self.open(Open::Bytevector),
                directive @ ("#!fold-case" | "#!no-fold-case") => {
                    self.input.fold_case = directive == "#!fold-case";
                    Ok(false)
                }
                script if self.input.line == 1 && (script == "#!" || script.starts_with("#!/")) => self.token(';'),
                word => self.plain(word.into()),
            },
        }
    }

    fn label(&mut self, first: char) -> Result<bool, ReadError> {
        let digits = self.take_while(first.into(), |next| next.is_ascii_digit())?;
        if self.eat('=')? {
            self.label_count += 1;
            self.labels.insert(digits, self.label_count);
            return self.open(Open::Label(self.label_count));
        }
        match (self.eat('#')?, self.labels.get(&digits)) {
            (true, Some(&label)) => self.output.push(Item::Reference(label)),
            (true, None) => return self.fail(format!("no datum has the label #{digits}=")),
            (false, _) => return self.fail(format!("expected `=` or `#` after #{digits}")),
        }
        Ok(true)
    }

    fn block_comment(&mut self) -> Result<bool, ReadError> {
        let (line, mut depth) = (self.input.line, 1_usize);
        while depth > 0 {
            match self.next()? {
                Some('|') if self.eat('#')? => depth -= 1,
                Some('#') if self.eat('|')? => depth += 1,
                Some(_) => {}
                None => return Err(ReadError { line, message: "this comment is never closed".into() }),
            }
        }
        Ok(false)
    }

    fn character(&mut self) -> Result<char, ReadError> {
        let first = match self.next()? {
            Some('\r') if self.eat('\n')? => '\n',
            Some(first) => first,
            None => return self.fail("the input ends inside a character"),
        };
        let name = if is_delimiter(first) { first.into() } else { self.word(first)? };
        if name.len() == first.len_utf8() {
            return Ok(first);
        }
        let name = if self.input.fold_case { name.to_lowercase() } else { name };
        let named = CHARACTER_NAMES.iter().find(|(known, _)| *known == name).map(|&(_, character)| character);
        match named.or_else(|| from_hex(name.strip_prefix(['x', 'X'])?)) {
            Some(character) => Ok(character),
            None => self.fail(format!("unknown character #\\{name}")),
        }
    }

    /// The rest of a string, or of a symbol between bars.
    fn quoted(&mut self, quote: char) -> Result<String, ReadError> {
        let (line, mut text) = (self.input.line, String::new());
        loop {
            match self.next()? {
                Some('\\') => text.extend(self.escape()?),
                Some('\r') if self.eat('\n')? => text.push('\n'),
                Some(next) if next == quote => return Ok(text),
                Some(next) => text.push(next),
                None => return Err(ReadError { line, message: format!("this `{quote}` is never closed") }),
            }
        }
    }

    fn escape(&mut self) -> Result<Option<char>, ReadError> {
        let is_blank = |next| next == ' ' || next == '\t';
        let blanks = self.take_while(String::new(), is_blank)?;
        if self.eat('\r')? | self.eat('\n')? {
            self.take_while(blanks, is_blank)?;
            return Ok(None);
        }
        match self.next()? {
            _ if !blanks.is_empty() => self.fail("a backslash before a space must end its line"),
            next @ (None | Some('"' | '\\' | '|')) => Ok(next),
            Some('x' | 'X') => match from_hex(&self.take_while(String::new(), |next| next.is_ascii_hexdigit())?) {
                Some(character) if self.eat(';')? => Ok(Some(character)),
                _ => self.fail("expected a code point in hexadecimal and `;` after \\x"),
            },
            Some(letter) => match ESCAPES.iter().find(|&&(known, _)| known == letter) {
                Some(&(_, meaning)) => Ok(Some(meaning)),
                None => self.fail(format!("unknown escape \\{letter}")),
            },
        }
    }
}

fn from_hex(digits: &str) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?)
}
