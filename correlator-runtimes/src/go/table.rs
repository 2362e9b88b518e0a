//! `runtime.pclntab`. Go needs this table of its functions for stack traces, so a stripped program has it too.

use iced_x86::Instruction;

use crate::{
    elf::{Elf, Section},
    x86::Code,
};

/// The table's first bytes since Go 1.20, and since Go 1.18.
const HEADERS: [&[u8]; 2] = [b"\xf1\xff\xff\xff\0\0\x01\x08", b"\xf0\xff\xff\xff\0\0\x01\x08"];
const MAX_NAME: u64 = 64;
const MAX_FUNCTION: u64 = 64 << 10;
/// Where `runtime.moduledata` has the start of the code.
const MODULE_TEXT: u64 = 176;

pub struct Table<'a, 'file> {
    elf: &'a Elf<'file>,
    text: u64,
    names: Section,
    /// Each function's offsets in the code and in this section, in order, and then their descriptions.
    functions: Section,
    count: u64,
}

impl<'a, 'file> Table<'a, 'file> {
    pub fn find(elf: &'a Elf<'file>) -> Option<Self> {
        // An external linker can merge its section into another.
        let own = elf.sections.iter().find(|section| section.name.ends_with(".gopclntab"));
        let section = own.or(elf.section(".data.rel.ro"))?;
        let mut starts =
            own.map(|it| it.address).into_iter().chain(HEADERS.iter().flat_map(|it| elf.find(section, it)));
        let address = starts.find(|&at| elf.bytes(at, 8).is_some_and(|it| HEADERS.contains(&&*it)))?;
        let [_, count, _, _, names, units, _, _, functions] = elf.numbers::<9, 8>(address)?;
        // Go 1.26 moved the start of the code out of the table.
        let pointer = elf.section(".go.module").map_or(address + 24, |it| it.address + MODULE_TEXT);
        let text = match elf.numbers::<1, 8>(pointer)? {
            [0] => *elf.relocated(pointer, 8)?.first()?,
            [text] => text,
        };
        let part = |from: u64, to| section.part(address.checked_add(from)?, to);
        let names = part(names, address.checked_add(units)?)?;
        let functions = part(functions, section.address + section.size)?;
        (count < functions.size / 8).then_some(Self { elf, text, names, functions, count })
    }

    /// The index has one more entry than there are functions.
    pub fn end_of_code(&self) -> Option<u64> {
        let [end] = self.elf.numbers::<1, 4>(self.functions.address + self.count * 8)?;
        self.text.checked_add(end)
    }

    pub fn code(&self, (name, arguments): (&str, u64)) -> Option<Vec<Instruction>> {
        let found = self.elf.find(&self.names, format!("\0{name}\0").as_bytes());
        let offset = (found.first()? + 1 - self.names.address) as u32;
        // A description begins with the offsets of the code and of the name, and the size of the arguments.
        let described = [offset.to_le_bytes(), (arguments as u32).to_le_bytes()].concat();
        let (start, end) = self
            .elf
            .find(&self.functions, &described)
            .into_iter()
            .find_map(|at| self.extent(at.checked_sub(4)?))?;
        let start_address = self.text.checked_add(start)?;
        let code =
            Code::read(self.elf, start_address, end.checked_sub(start).filter(|&it| it <= MAX_FUNCTION)?)?;
        Some(code.from(start_address).collect())
    }

    /// The name of the function that begins at an address.
    pub fn name_at(&self, address: u64) -> Option<Vec<u8>> {
        let (description, _) = self.look_up(address.checked_sub(self.text)?)?;
        let [_, name] = self.elf.numbers::<2, 4>(description)?;
        Some(self.elf.bytes(self.names.address + name, MAX_NAME)?.split(|&it| it == 0).next()?.into())
    }

    /// Where a function's code begins and ends, if the index agrees that this is its description.
    fn extent(&self, description: u64) -> Option<(u64, u64)> {
        let [start] = self.elf.numbers::<1, 4>(description)?;
        self.look_up(start).filter(|found| found.0 == description).map(|(_, end)| (start, end))
    }

    /// The description of the function that begins at an offset in the code, and where the function ends.
    fn look_up(&self, start: u64) -> Option<(u64, u64)> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            let [found, offset, end] = self.elf.numbers::<3, 4>(self.functions.address + middle * 8)?;
            if found == start {
                return Some((self.functions.address + offset, end));
            }
            (low, high) = if found < start { (middle + 1, high) } else { (low, middle) };
        }
        None
    }
}
