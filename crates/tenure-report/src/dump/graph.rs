//! A dump's objects and their strong references, in flat arrays.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// An object's index. The last node stands for all the roots.
pub type Node = u32;
/// A null reference, or no node.
pub const NONE: u32 = u32::MAX;
/// The index of a field's name.
pub type Label = u32;

pub struct Class {
    pub name: String,
    /// One for each edge of an instance.
    pub fields: Vec<Label>,
    pub is_array: bool,
}

impl Class {
    pub fn array(name: String) -> Self {
        Self { name, fields: Vec::new(), is_array: true }
    }
}

#[derive(Clone, Copy)]
pub struct Object {
    pub class: u32,
    /// Its size, in units of 8 bytes.
    words: u32,
    first_edge: u32,
    /// Whether only the dump makes an object of it: a string's elements, say, or a class's static fields.
    pub is_part: bool,
}

impl Object {
    pub fn bytes(&self) -> u64 {
        8 * u64::from(self.words)
    }
}

pub struct Graph {
    pub classes: Vec<Class>,
    pub labels: Vec<String>,
    pub objects: Vec<Object>,
    /// Each object's in turn, the null ones included.
    pub edges: Vec<Node>,
    /// The short arrays of bytes, in order, each with the start of its contents.
    texts: Vec<(Node, usize)>,
    text: Vec<u8>,
    /// When the dump was written, in milliseconds since 1970.
    pub time: u64,
    pub is_tenure: bool,
}

impl Graph {
    pub fn root(&self) -> Node {
        self.objects.len() as Node - 1
    }

    pub fn object(&self, node: Node) -> &Object {
        &self.objects[node as usize]
    }

    pub fn class(&self, node: Node) -> &Class {
        &self.classes[self.object(node).class as usize]
    }

    pub fn edge_range(&self, node: Node) -> Range<usize> {
        let end = self.objects.get(node as usize + 1).map_or(self.edges.len(), |next| next.first_edge as usize);
        self.object(node).first_edge as usize..end
    }

    pub fn edges_of(&self, node: Node) -> &[Node] {
        &self.edges[self.edge_range(node)]
    }

    /// The contents of a short array of bytes, if they can be shown.
    pub fn text(&self, node: Node) -> Option<&str> {
        let index = self.texts.binary_search_by_key(&node, |&(node, _)| node).ok()?;
        let end = self.texts.get(index + 1).map_or(self.text.len(), |&(_, start)| start);
        let text = str::from_utf8(&self.text[self.texts[index].1..end]).ok()?;
        (!text.is_empty() && !text.contains(char::is_control)).then_some(text)
    }
}

/// A graph whose references are still the file's ids.
#[derive(Default)]
pub struct Builder {
    classes: Vec<Class>,
    labels: Vec<String>,
    label_indices: FxHashMap<String, Label>,
    objects: Vec<Object>,
    ids: Vec<(u64, Node)>,
    pub edges: Vec<u64>,
    pub roots: Vec<u64>,
    texts: Vec<(Node, usize)>,
    pub text: Vec<u8>,
    pub time: u64,
}

impl Builder {
    pub fn label(&mut self, name: &str) -> Label {
        *self.label_indices.entry(name.into()).or_insert_with(|| {
            self.labels.push(name.into());
            self.labels.len() as Label - 1
        })
    }

    pub fn add_class(&mut self, class: Class) -> u32 {
        self.classes.push(class);
        self.classes.len() as u32 - 1
    }

    /// The edges that are pushed next are its own.
    pub fn add_node(&mut self, id: u64, class: u32, bytes: u64, is_part: bool) -> io::Result<()> {
        // That leaves room for the last array's edges, and for the roots.
        if self.objects.len().max(self.edges.len()) >= 1 << 31 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it has over 2 billion objects or references"));
        }
        self.ids.push((id, self.objects.len() as Node));
        let words = u32::try_from(bytes.div_ceil(8)).unwrap_or(u32::MAX);
        self.objects.push(Object { class, words, first_edge: self.edges.len() as u32, is_part });
        Ok(())
    }

    /// What is added to `text` next is the last node's.
    pub fn begin_text(&mut self) {
        self.texts.push((self.objects.len() as Node - 1, self.text.len()));
    }

    /// A reference to something that is not in the dump, as one to a class is not, becomes null.
    pub fn finish(mut self, is_tenure: bool) -> Graph {
        let class = self.add_class(Class::array("roots".into()));
        let Self { classes, labels, mut objects, ids, edges, roots, texts, text, time, .. } = self;
        objects.push(Object { class, words: 0, first_edge: edges.len() as u32, is_part: true });
        let index = Index::of(ids);
        let edges = edges.iter().chain(&roots).map(|&id| index.find(id)).collect();
        Graph { classes, labels, objects, edges, texts, text, time, is_tenure }
    }
}

/// Finds a node by its id. Ids are addresses, so unlike a hash table this keeps neighbours on the same cache lines.
struct Index {
    sorted: Vec<(u64, Node)>,
    /// Where the ids of each stretch of `1 << shift` addresses from `least` begin.
    starts: Vec<u32>,
    least: u64,
    shift: u32,
}

impl Index {
    fn of(mut sorted: Vec<(u64, Node)>) -> Self {
        // The odd ids of parts are a range of their own, far from the addresses.
        sorted.sort_unstable();
        let mut addresses = sorted.iter().map(|&(id, _)| id).filter(|id| id % 2 == 0);
        let least = addresses.next().unwrap_or(0);
        let stretches = sorted.len() / 4 + 1;
        let width = (addresses.next_back().unwrap_or(least) - least) / stretches as u64;
        let shift = width.checked_ilog2().map_or(0, |bits| (bits + 1).min(63));
        let mut index = Self { sorted, starts: vec![0; stretches + 3], least, shift };
        for position in 0..index.sorted.len() {
            let stretch = index.stretch_of(index.sorted[position].0);
            index.starts[stretch + 1] += 1;
        }
        (1..index.starts.len()).for_each(|stretch| index.starts[stretch] += index.starts[stretch - 1]);
        index
    }

    fn stretch_of(&self, id: u64) -> usize {
        id.checked_sub(self.least).map_or(0, |above| ((above >> self.shift) as usize).min(self.starts.len() - 3) + 1)
    }

    fn find(&self, id: u64) -> Node {
        if id == 0 {
            return NONE;
        }
        let stretch = self.stretch_of(id);
        let near = &self.sorted[self.starts[stretch] as usize..self.starts[stretch + 1] as usize];
        near.binary_search_by_key(&id, |&(id, _)| id).map_or(NONE, |found| near[found].1)
    }
}
