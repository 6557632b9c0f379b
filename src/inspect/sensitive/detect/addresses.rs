//! Chinese street addresses. No space marks where one starts, so it is read outward from its house number.

use super::names::words_from_last;
use super::{Class, Search, is_one_of};
use crate::inspect::sensitive::kinds::ADDRESS;

/// Provinces and large cities: where an address starts, if it names one.
const PLACES: &str = "北京 上海 天津 重庆 河北 山西 辽宁 吉林 黑龙江 江苏 浙江 安徽 福建 江西 山东 河南 湖北 湖南 广东 海南 四川 贵州 云南 陕西 \
    甘肃 青海 台湾 内蒙古 广西 西藏 宁夏 新疆 香港 澳门 深圳 广州 杭州 南京 苏州 成都 武汉 西安 长沙 郑州 青岛 厦门 石家庄 哈尔滨 乌鲁木齐 呼和浩特";
const LEVELS: [char; 7] = ['省', '市', '区', '县', '镇', '乡', '旗'];
const ROADS: &[&str] = &["路", "街", "道", "胡同", "巷", "弄", "里", "条", "村"];
const ESTATES: &[&str] = &[
    "小区", "社区", "大厦", "公寓", "广场", "中心", "大院", "新村", "园", "苑", "城", "府", "庭", "湾", "庄", "居",
    "坊", "区",
];
/// Longer ones first.
const UNITS: &[&str] =
    &["号楼", "号院", "单元", "号", "弄", "栋", "幢", "座", "层", "楼", "室", "户", "门", "期", "区", "组", "房"];

/// Everyday words that end like a road or an estate.
const NOT_PLACES: &[&str] = &[
    "知道",
    "报道",
    "频道",
    "通道",
    "渠道",
    "轨道",
    "赛道",
    "跑道",
    "管道",
    "难道",
    "味道",
    "说道",
    "写道",
    "信道",
    "车道",
    "思路",
    "线路",
    "电路",
    "铁路",
    "链路",
    "回路",
    "套路",
    "网路",
    "走路",
    "这里",
    "那里",
    "哪里",
    "公里",
    "家里",
    "心里",
    "手里",
    "群里",
    "表里",
    "这条",
    "那条",
    "每条",
    "逛街",
    "数据中心",
    "分区",
    "时区",
    "政府",
    "家庭",
    "邻居",
    "缓冲区",
];
/// After 号, these make it something other than a house.
const NOT_HOUSES: &[&str] = &["线", "文", "令", "口", "出口", "站", "公告", "位", "车", "球", "机", "选手", "电池"];
/// They end the words before an address, and are rare in names of places.
const LEAD_INS: &str = "址在到至是为于往住的去寄送从给了我你他她们请把与及或即离近位找搬";
const NUMERALS: &str = "〇零一二三四五六七八九十百";

/// In characters.
const LONGEST_NAMES: usize = 32;

fn is_han(character: char) -> bool {
    matches!(character, '\u{4e00}'..='\u{9fff}')
}

fn is_numeral(character: char) -> bool {
    character.is_ascii_digit() || NUMERALS.contains(character)
}

fn strip_any<'a>(text: &'a str, endings: &[&str]) -> Option<&'a str> {
    let stem = endings.iter().find_map(|ending| text.strip_suffix(ending))?;
    (!NOT_PLACES.iter().any(|word| text.ends_with(word))).then_some(stem)
}

/// The text without the accepted characters at its end, `limit` of them at most.
fn trim_back(text: &str, limit: usize, accepted: impl Fn(char) -> bool) -> &str {
    let trimmed = text.char_indices().rev().take(limit).take_while(|(_, character)| accepted(*character)).last();
    trimmed.map_or(text, |(at, _)| &text[..at])
}

/// `at` is a unit such as 号 or 栋.
pub(super) fn around_number(search: &mut Search, at: usize) -> Option<usize> {
    let (before, after) = search.text.split_at_checked(at)?;
    let unit = UNITS.iter().find(|unit| after.starts_with(**unit))?;
    let before = before.strip_suffix(' ').unwrap_or(before);
    let names = trim_back(before, 8, |c| is_numeral(c) || c.is_ascii_uppercase() || c == '-');
    if names.len() == before.len() || NOT_HOUSES.iter().any(|word| after[unit.len()..].starts_with(word)) {
        return None;
    }
    let number = names.len();
    let names = trim_back(names, 2, |c| " 甲乙丙".contains(c));
    let beside_road = trim_back(names, 3, |c| "东西南北中段".contains(c) || NUMERALS.contains(c));
    let end = number + units_length(&search.text[number..]);
    let road = strip_any(names, ROADS).or_else(|| strip_any(beside_road, ROADS));
    let stem = road.or_else(|| strip_any(names, ESTATES).filter(|_| *unit != "号" || end > at + unit.len()));
    let is_weak = road.is_some() && names.ends_with(['里', '条']) && *unit == "号" && end == at + unit.len();
    let start = match (stem, start_of_levels(names)) {
        // A date, as in 北京市3月5号.
        (None, _) if names.ends_with(['月', '第', '字']) => return None,
        (Some(_), Some((start, _))) | (None, Some((start, 2..))) => start,
        (None, Some((start, 1))) if *unit != "号" => start,
        (Some(stem), None) if !is_weak => start_of_name(stem, 4)?,
        // A building and a flat are an address, whatever the estate is called.
        (None, None)
            if UNITS[..9].iter().filter(|unit| search.text[at..end].contains(**unit)).count() >= 2
                && search.text[at..end].contains("单元") =>
        {
            start_of_name(names, 4).unwrap_or(number)
        }
        _ => return None,
    };
    let floor = search.found.last().map_or(0, |last| last.range.end).min(number);
    Some(search.report(start.max(floor)..end, &ADDRESS))
}

/// The start of the name that a text ends with. If nothing marks it, the name is taken to be `usual` characters long.
fn start_of_name(text: &str, usual: usize) -> Option<usize> {
    let in_name = |c| is_han(c) && !LEAD_INS.contains(c);
    let marked = trim_back(text, usual + 3, in_name);
    let start = if marked.ends_with(in_name) { trim_back(text, usual, in_name) } else { marked };
    (start.len() < text.len()).then_some(start.len())
}

/// Where the province, city or district before a road starts, and how many such levels there are.
fn start_of_levels(names: &str) -> Option<(usize, usize)> {
    let start = trim_back(names, LONGEST_NAMES, |c| (is_han(c) && !LEAD_INS.contains(c)) || c == ' ').len();
    let window = &names[start..];
    let levels = || {
        window
            .match_indices(LEVELS)
            .map(|(at, _)| start + at)
            .filter(|&at| !names[..at].ends_with(['小', '社', '园', '超', '城', '上']))
    };
    let place = PLACES.split(' ').filter_map(|place| window.find(place)).min().map(|at| start + at);
    let level = levels().find_map(|at| start_of_name(&names[..at], 2));
    let first = match (place, level) {
        (Some(place), _) if levels().next().is_none_or(|level| place < level) => place,
        _ => level?,
    };
    Some((first, levels().count()))
}

/// The length of `88号青禾小区3栋2单元1201`, which a text starts with.
fn units_length(text: &str) -> usize {
    let mut rest = text;
    for _ in 0..10 {
        let spaced = rest.strip_prefix(' ').unwrap_or(rest);
        let name: usize =
            spaced.chars().take(10).take_while(|&c| is_han(c) && !LEAD_INS.contains(c)).map(char::len_utf8).sum();
        let named = (1..=name)
            .rev()
            .filter_map(|end| spaced.split_at_checked(end))
            .filter(|(name, _)| strip_any(name, ESTATES).is_some());
        let after_name = named.map(|(_, rest)| rest).find_map(strip_unit);
        match strip_unit(spaced).or(after_name) {
            Some(after) => rest = after,
            None => break,
        }
    }
    // A flat's number may come without a unit.
    let flat = rest.bytes().take(9).take_while(|byte| byte.is_ascii_digit() || *byte == b'-').count();
    let flat = rest[..flat].trim_end_matches('-').len();
    let is_flat = (3..=7).contains(&flat) && !rest[flat..].starts_with(|c: char| c.is_ascii_alphanumeric());
    text.len() - rest.len() + if is_flat { flat } else { 0 }
}

fn strip_unit(text: &str) -> Option<&str> {
    let number = text.chars().take(8).take_while(|&c| is_numeral(c) || c.is_ascii_uppercase() || "-附".contains(c));
    let rest = &text[Some(number.map(char::len_utf8).sum()).filter(|length: &usize| *length > 0)?..];
    let rest = rest.strip_prefix(' ').unwrap_or(rest);
    UNITS.iter().find_map(|unit| rest.strip_prefix(unit))
}

/// `at` is the 址 of 地址 or 住址.
pub(super) fn after_label(search: &mut Search, at: usize) -> Option<usize> {
    let (before, after) = search.text.split_at_checked(at)?;
    let after = after.strip_prefix('址').filter(|_| before.ends_with(['地', '住']))?;
    let marks = after.chars().take(5).take_while(|c| "：:是为在\"' =".contains(*c)).map(char::len_utf8).sum();
    labelled(search, at + '址'.len_utf8() + Some(marks).filter(|marks: &usize| *marks > 0)?)
}

pub(super) fn whole_text(search: &mut Search, name: &str) {
    let is_label =
        || name.ends_with('址') || words_from_last(name).any(|word| is_one_of(word, &["address", "addr", "street"]));
    if search.text.starts_with(is_han) && search.wants(Class::Personal) && is_label() {
        labelled(search, 0);
    }
}

/// After a label an address needs no house number: it runs to its last road or estate.
fn labelled(search: &mut Search, start: usize) -> Option<usize> {
    let in_address = |c: &char| (is_han(*c) && !LEAD_INS.contains(*c)) || c.is_ascii_alphanumeric() || *c == '-';
    let length =
        search.text[start..].chars().take(LONGEST_NAMES + 8).take_while(in_address).map(char::len_utf8).sum::<usize>();
    let phrase = &search.text[start..start + length];
    let ends_in_place = |names: &&str| {
        let is_district = names.ends_with('区') && !names.ends_with("小区");
        strip_any(names, &ROADS[..6])
            .or_else(|| strip_any(names, &["村"]))
            .or_else(|| strip_any(names, ESTATES).filter(|_| !is_district))
            .is_some_and(|stem| stem.chars().count() >= 2)
    };
    let names = (1..=length)
        .rev()
        .filter_map(|end| phrase.get(..end))
        .find(ends_in_place)
        .filter(|_| phrase.starts_with(is_han))?;
    let end = start + names.len();
    Some(search.report(start..end + units_length(&search.text[end..]), &ADDRESS))
}
