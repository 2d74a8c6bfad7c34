// A strict scanner for JSON Lines that checks each whole line and unescapes only the wanted fields.
//
// It never words an error. A line that it cannot vouch for is marked unsure, and Python decides.
#pragma once

#include <string>
#include <string_view>

#include "fields.h"
#include "shingle.h"
#include "utf8.h"

namespace lsh {

class JsonScanner {
 public:
  static constexpr size_t kMostFields = 64;

  // A field is a key, or a path of keys with dots between. `output` is a block longer than `input`.
  JsonScanner(Span input, const std::vector<std::string>& fields, uint8_t* output)
      : input_(input), fields_(fields), output_(output), at_(input.begin), to_(output) {}

  Records scan() {
    while (at_ < input_.end) {
      const uint8_t* const line = at_;
      uint8_t* const unused = to_;
      first_field_ = records_.open(fields_.size());
      non_ascii_ = 0;
      Status status = kEmptyLine;
      if (peek() != '\n') {
        const bool whole = peek() == '{' && object(0, low_bits(fields_.size()), 0) &&
                           peek() == '\n' && (!non_ascii_ || is_utf8({line, at_}));
        status = whole ? kRead : kUnsure;
      }
      if (status == kUnsure) {
        to_ = unused;
        for (size_t i = 0; i < fields_.size(); ++i) records_.set(first_field_ + i, 0, 0, kMissing);
        at_ = std::find(line, input_.end, '\n');
      }
      at_ += at_ < input_.end;
      records_.close(at_ - input_.begin, status);
    }
    return std::move(records_);
  }

 private:
  static constexpr size_t kDeepest = 64;

  // The next byte that is not white space. The input's end counts as a line's end.
  uint8_t peek() {
    for (; at_ < input_.end; ++at_)
      if (*at_ != ' ' && *at_ != '\t' && *at_ != '\r') return *at_;
    return '\n';
  }
  bool take(uint8_t byte) { return peek() == byte && ++at_; }
  bool take_exactly(std::string_view word) {
    if (size_t(input_.end - at_) < word.size() || std::memcmp(at_, word.data(), word.size()))
      return false;
    return at_ += word.size();
  }

  // `wanted` has a bit for each field whose first `matched` characters lead to this object.
  bool object(size_t depth, uint64_t wanted, size_t matched) {
    ++at_;
    if (take('}')) return true;
    uint64_t entered = 0;
    do {
      uint8_t* const start = to_;
      if (!take('"') || !string() || !take(':')) return false;
      const std::string_view key(reinterpret_cast<const char*>(start), to_ - start);
      uint64_t here = 0, deeper = 0;
      for (uint64_t rest = wanted; rest; rest &= rest - 1) {
        const auto path = std::string_view(fields_[first_bit(rest)]).substr(matched);
        if (path == key) {
          here |= rest & -rest;
        } else if (path.size() > key.size() && path[key.size()] == '.' &&
                   path.substr(0, key.size()) == key) {
          deeper |= rest & -rest;
        }
      }
      if (deeper & entered) return false;  // A repeated key takes back what was found under it.
      if (here && deeper && peek() == '[') return false;
      entered |= deeper;
      to_ = start;
      const Kind kind = value(depth + 1, deeper, matched + key.size() + 1);
      if (kind == kMissing) return false;
      if (!here && !deeper) to_ = start;
      const uint8_t* const end = kind == kNested ? start : to_;
      for (; here; here &= here - 1)
        records_.set(first_field_ + first_bit(here), start - output_, end - output_, kind);
    } while (take(','));
    return take('}');
  }

  // Writes a value's text and returns its kind, or kMissing if it is not valid.
  Kind value(size_t depth, uint64_t wanted, size_t matched) {
    if (depth > kDeepest) return kMissing;
    if (take('"')) return string() ? kString : kMissing;
    if (peek() == '{') return object(depth, wanted, matched) ? kNested : kMissing;
    if (take('[')) return wanted ? gather(depth, wanted, matched) : list(depth);
    // NaN and Infinity are not JSON, but Python writes them.
    if (take_exactly("null") || take_exactly("NaN")) return kNull;
    const uint8_t* const start = at_;
    const bool word = take_exactly("true") || take_exactly("false") || take_exactly("Infinity") ||
                      take_exactly("-Infinity");
    const Kind kind = word ? kLiteral : number();
    to_ = std::copy(start, at_, to_);
    return kind;
  }

  // A flat list is written as a set's items, without its nulls.
  Kind list(size_t depth) {
    Kind kind = kList;
    if (take(']')) return kind;
    do {
      const Kind item = value(depth + 1, 0, 0);
      if (item == kMissing) return kMissing;
      if (item == kList || item == kNested) {
        kind = kNested;
      } else if (item != kNull) {
        *to_++ = kItemEnd;
      }
    } while (take(','));
    return take(']') ? kind : kMissing;
  }

  // Looks for a field in each object of a list. Several such fields are left to Python.
  Kind gather(size_t depth, uint64_t wanted, size_t matched) {
    if (wanted & (wanted - 1)) return kMissing;
    if (take(']')) return kNested;
    const size_t place = first_field_ + first_bit(wanted);
    const int64_t start = to_ - output_;
    int64_t from = records_.starts[place], to = records_.ends[place];
    Kind kind = Kind(records_.kinds[place]);
    bool nested = false;
    do {
      uint8_t* const item = to_;
      records_.set(place, 0, 0, kMissing);
      if (value(depth + 1, peek() == '{' ? wanted : 0, matched) == kMissing) return kMissing;
      const Kind found = Kind(records_.kinds[place]);
      const size_t size = records_.ends[place] - records_.starts[place];
      std::memmove(item, output_ + records_.starts[place], size);
      to_ = item + size;
      if (found == kMissing) continue;
      if (found > kNull && found < kList) *to_++ = kItemEnd;
      nested |= found == kNested;
      from = start, to = nested ? start : to_ - output_, kind = nested ? kNested : kGathered;
    } while (take(','));
    records_.set(place, from, to, kind);
    return take(']') ? kNested : kMissing;
  }

  Kind number() {
    auto digits = [&] {
      const uint8_t* const start = at_;
      while (at_ < input_.end && uint8_t(*at_ - '0') < 10) ++at_;
      return at_ > start;
    };
    take_exactly("-");
    if (!take_exactly("0") && !digits()) return kMissing;
    const uint8_t* const integer_end = at_;
    if (take_exactly(".") && !digits()) return kMissing;
    if (take_exactly("e") || take_exactly("E")) {
      if (!take_exactly("+")) take_exactly("-");
      if (!digits()) return kMissing;
    }
    return at_ == integer_end ? kInteger : kLiteral;
  }

  // Unescapes from after the opening quote to after the closing one.
  bool string() {
    const uint8_t *from = at_, *const end = input_.end;
    uint8_t* to = to_;
    uint64_t non_ascii = 0;
    for (;;) {
      // The common escapes are decoded in the block. Any other stops it, a doubled backslash too,
      // so every backslash before the stop starts an escape.
      const Block block = Block::at(from, end), next = Block::at(from + 1, end);
      const uint64_t slashes = block.equal('\\');
      const uint64_t common =
          next.equal('n') | next.equal('t') | next.equal('r') | next.equal('"') | next.equal('/');
      const uint64_t stops =
          (slashes & ~common) | (block.equal('"') & ~(slashes << 1)) | ~block.at_least(' ');
      const uint64_t before_stop = (stops - 1) & ~stops;
      non_ascii |= block.non_ascii() & before_stop;
      to = block.map([](Bytes a, Bytes b) { return unescape_common(a, b); }, next)
               .compress(before_stop & ~(slashes << 1), to);
      if (!stops) {
        from += kBlock + (slashes >> 63);
        continue;
      }
      from += first_bit(stops);
      if (from >= end || *from < ' ') return false;
      if (*from == '"') break;
      do {
        if (!unescape(from, to)) return false;
        if (end - from > 2 && *from == ' ' && from[1] == '\\') *to++ = *from++;
      } while (from < end && *from == '\\');
    }
    at_ = from + 1, to_ = to, non_ascii_ |= non_ascii;
    return true;
  }

  static Bytes unescape_common(Bytes bytes, Bytes next) {
    Bytes meant = choose(next == 'n', splat('\n'), next);
    meant = choose(next == 't', splat('\t'), meant);
    meant = choose(next == 'r', splat('\r'), meant);
    return choose(bytes == '\\', meant, bytes);
  }

  // Decodes the escape at `from`. Half a surrogate pair becomes U+FFFD.
  bool unescape(const uint8_t*& from, uint8_t*& to) const {
    int32_t code = code_unit(from);
    if (code < 0) {
      constexpr std::string_view kWritten = "\\\"/bfnrt", kMeant = "\\\"/\b\f\n\r\t";
      const size_t which = input_.end - from < 2 ? kWritten.npos : kWritten.find(char(from[1]));
      if (which == kWritten.npos) return false;
      *to++ = kMeant[which], from += 2;
      return true;
    }
    from += 6;
    if ((code & 0xF800) == 0xD800) {
      const int32_t low = code < 0xDC00 ? code_unit(from) : -1;
      const bool paired = low >= 0xDC00 && low < 0xE000;
      code = paired ? 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF)) : kReplacement;
      from += paired ? 6 : 0;
    }
    to = encode(code, to);
    return true;
  }

  // The value of the \uXXXX at `from`; negative if there is none.
  int32_t code_unit(const uint8_t* from) const {
    static constexpr auto kHex = [] {
      std::array<int32_t, 256> table{};
      for (int32_t& entry : table) entry = -0x10000;
      for (int i = 0; i < 16; ++i) table["0123456789abcdef"[i]] = table["0123456789ABCDEF"[i]] = i;
      return table;
    }();
    if (input_.end - from < 6 || from[0] != '\\' || from[1] != 'u') return -1;
    return kHex[from[2]] * 4096 + kHex[from[3]] * 256 + kHex[from[4]] * 16 + kHex[from[5]];
  }

  const Span input_;
  const std::vector<std::string>& fields_;
  uint8_t* const output_;
  const uint8_t* at_;
  uint8_t* to_;
  uint64_t non_ascii_ = 0;
  size_t first_field_ = 0;
  Records records_;
};

}  // namespace lsh
