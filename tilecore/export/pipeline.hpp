// A range of the workspace, which is in use from part `first` to part `last`.
struct Slot {
  Int bytes;
  int first, last;
  Int offset = 0;
};

// Gives each slot the lowest offset that is free for as long as it lives, the largest first.
// Returns the size of the workspace.
template <size_t kCount>
Int Place(Slot (&slots)[kCount], Int alignment) {
  bool placed[kCount] = {};
  Int total = 0;
  for (size_t turn = 0; turn < kCount; ++turn) {
    size_t next = kCount;
    for (size_t i = 0; i < kCount; ++i) {
      if (!placed[i] && (next == kCount || slots[i].bytes > slots[next].bytes)) next = i;
    }
    Slot& slot = slots[next];
    for (bool moved = true; moved && !tilecore::Stopped();) {
      moved = false;
      for (size_t i = 0; i < kCount; ++i) {
        const Slot& other = slots[i];
        const Int end = (other.offset + other.bytes + alignment - 1) / alignment * alignment;
        if (placed[i] && other.first <= slot.last && slot.first <= other.last &&
            other.offset < slot.offset + slot.bytes && slot.offset < end) {
          slot.offset = end;
          moved = true;
        }
      }
    }
    placed[next] = true;
    total = tilecore::Max(total, slot.offset + slot.bytes);
  }
  return total;
}

inline Int Quotient(Int a, Int b) { return b == 0 ? Int(0) : a / b; }
inline Int Rest(Int a, Int b) { return b == 0 ? Int(0) : a % b; }
