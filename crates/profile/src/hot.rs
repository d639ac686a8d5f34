//! What a hot instruction does. It holds facts that were derived from registers, and never a register's value.

#[derive(Clone, PartialEq, prost::Message)]
pub struct HotInstruction {
    #[prost(enumeration = "InstructionKind", tag = "1")]
    pub kind: i32,
    #[prost(message, optional, tag = "2")]
    pub in_loop: Option<Loop>,
    /// Absent where too few samples had registers.
    #[prost(message, optional, tag = "3")]
    pub operands: Option<Operands>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum InstructionKind {
    Other = 0,
    Atomic = 1,
    /// Of integers.
    Division = 2,
    /// The same, by a divisor that its loop does not change.
    FixedDivision = 3,
    FixedFloatDivision = 4,
    /// Its address comes from a load whose own address was loaded in the pass before.
    ChainedAccess = 5,
    /// It adds one floating-point number to the result of the pass before.
    SerialSum = 6,
}

/// The shortest way from an instruction back to itself. The numbers count the instructions on that way.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Loop {
    /// In order.
    #[prost(uint64, repeated, tag = "1")]
    pub addresses: Vec<u64>,
    /// The width of its widest arithmetic on vectors, or 0.
    #[prost(uint32, tag = "2")]
    pub vector_bytes: u32,
    /// Arithmetic on data, without that on counters and addresses.
    #[prost(uint32, tag = "3")]
    pub computations: u32,
    #[prost(uint32, tag = "4")]
    pub accesses: u32,
    #[prost(uint32, tag = "5")]
    pub calls: u32,
    /// The most floating-point additions in one pass that each wait for the one before.
    #[prost(uint32, tag = "6")]
    pub longest_sum: u32,
    /// Conditional branches that are no checks. A loop without an `if` has one.
    #[prost(uint32, tag = "7")]
    pub branches: u32,
    /// Branches to code that reports an index out of bounds, or an overflow.
    #[prost(uint32, tag = "8")]
    pub checks: u32,
    /// Those branches, with their comparisons.
    #[prost(uint32, tag = "9")]
    pub check_instructions: u32,
    /// A function that one of them leads to.
    #[prost(string, tag = "10")]
    pub failure: String,
    /// The most steps by which a register's value in one pass comes from its value in the pass before.
    #[prost(uint32, tag = "11")]
    pub longest_chain: u32,
}

/// What most samples of an instruction agreed on.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Operands {
    /// By how many bytes its address moves in each pass of its loop, before any unrolling.
    #[prost(sint64, optional, tag = "1")]
    pub stride: Option<i64>,
    /// Its address moves by no even steps.
    #[prost(bool, tag = "2")]
    pub is_scattered: bool,
    /// An estimate of how much memory it ranges over, or else its loop does.
    #[prost(uint64, optional, tag = "3")]
    pub footprint_bytes: Option<u64>,
    /// Each pass takes the next elements of its arrays, and needs no result of the pass before but for a sum of integers.
    #[prost(bool, tag = "4")]
    pub is_elementwise: bool,
    /// Its loop was seen with at least so many passes to go. It is a power of two.
    #[prost(uint64, optional, tag = "5")]
    pub passes: Option<u64>,
    #[prost(enumeration = "Divisor", tag = "6")]
    pub divisor: i32,
    #[prost(enumeration = "Sharing", tag = "7")]
    pub sharing: i32,
    /// For a system call whose third argument is small: the median of that, which for a read or a write is its size.
    #[prost(uint32, optional, tag = "8")]
    pub transfer_bytes: Option<u32>,
    /// It leaves out no byte, together with its neighbours in an unrolled loop.
    #[prost(bool, tag = "9")]
    pub is_dense: bool,
    /// Its loop walks along some array, and leaves out no byte of that.
    #[prost(bool, tag = "10")]
    pub has_dense_array: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Divisor {
    /// It is unknown, or it varies.
    Any = 0,
    Same = 1,
    SamePowerOfTwo = 2,
}

/// What another thread was using at the same time, while one of the two was writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Sharing {
    Nothing = 0,
    CacheLine = 1,
    Address = 2,
}
