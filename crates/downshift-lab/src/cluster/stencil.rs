//! Objects as text with gaps for names and UIDs, so that a copy costs only a concatenation.

use std::collections::HashMap;

use serde_json::Value;
use uuid::Uuid;

use crate::kube::{Kind, Object, Ref};

enum Piece {
    Text(String),
    /// An index into the words, which the UIDs follow.
    Gap(usize),
}

pub struct Stencil {
    /// Each one's namespace, name and JSON.
    objects: Vec<(Kind, [Vec<Piece>; 3])>,
    uids: usize,
}

impl Stencil {
    /// Where two words overlap, the earlier one is cut out.
    pub fn cut<'a>(objects: impl IntoIterator<Item = &'a (Kind, Value)>, words: &[String]) -> Self {
        let mut uids = HashMap::new();
        let mut cut_object = |(kind, object): &(Kind, Value)| {
            let owners = object.items("/metadata/ownerReferences").iter();
            let mut gaps = Vec::new();
            for uid in owners.map(|it| it.text("/uid")).chain([object.uid()]) {
                let next = words.len() + uids.len();
                gaps.push((*uids.entry(uid.to_owned()).or_insert(next), uid_field(uid)));
            }
            gaps.extend(words.iter().cloned().enumerate());
            let json = object.to_string();
            let texts = [object.namespace(), object.name(), &json];
            (*kind, texts.map(|text| cut(text, &gaps)))
        };
        let objects = objects.into_iter().map(&mut cut_object).collect();
        Self {
            objects,
            uids: uids.len(),
        }
    }

    /// The objects, with these words in the places of the old ones, and with new UIDs.
    pub fn fill(&self, words: &[String]) -> Vec<(Ref, String)> {
        let uids = (0..self.uids).map(|_| uid_field(&Uuid::new_v4().to_string()));
        let fills = Vec::from_iter(words.iter().cloned().chain(uids));
        let join = |pieces: &Vec<Piece>| {
            let texts = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => text.as_str(),
                Piece::Gap(index) => &fills[*index],
            });
            String::from_iter(texts)
        };
        let copy = |(kind, parts): &(Kind, [Vec<Piece>; 3])| {
            let [namespace, name, json] = parts.each_ref().map(join);
            (Ref::new(*kind, namespace, name), json)
        };
        self.objects.iter().map(copy).collect()
    }
}

fn uid_field(uid: &str) -> String {
    format!(r#""uid":"{uid}""#)
}

fn cut(text: &str, gaps: &[(usize, String)]) -> Vec<Piece> {
    let Some(((index, word), others)) = gaps.split_first() else {
        return vec![Piece::Text(text.to_owned())];
    };
    let mut pieces = Vec::new();
    for part in text.split(word.as_str()) {
        pieces.extend(cut(part, others));
        pieces.push(Piece::Gap(*index));
    }
    pieces.pop();
    pieces
}
