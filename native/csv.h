// A scanner for delimited text as spreadsheets write it: RFC 4180 with any separator and line end.
//
// A cell that starts with a quote but does not end with one is taken literally, as programs that
// never quote mean it. Where that quote would reach over a line's end, the record is marked unsure,
// unless the separator is a tab.
#pragma once

#include "fields.h"
#include "utf8.h"

namespace lsh {

class CsvScanner {
 public:
  // A record with anything in a cell past the first `width` is unsure. `output` is a block longer
  // than all the input.
  CsvScanner(uint8_t separator, size_t width, const std::vector<size_t>& columns, uint8_t* output)
      : separator_(separator), columns_(columns), wanted_(width), output_(output), to_(output) {
    for (const size_t column : columns) wanted_.at(column).needed = true;
  }

  // Where the last record ends that no further input could change.
  const uint8_t* cut(Span input) {
    for (at_ = input.begin, end_ = input.end;;) {
      const uint8_t* const start = at_;
      open_quote_ = false;
      record();
      const bool ended = at_ < end_ || (at_ > start && at_[-1] == '\n');
      if (!ended || open_quote_) return start;
    }
  }

  // Adds the records in `input`. Their ends count from `origin`.
  void scan(Span input, const uint8_t* origin, Records& records) {
    const bool all_valid = is_utf8(input);
    for (at_ = input.begin, end_ = input.end; at_ < end_;) {
      const uint8_t* const start = at_;
      const Status status = record();
      const size_t first = records.open(columns_.size());
      for (size_t i = 0; i < columns_.size(); ++i) {
        const Cell& cell = wanted_[columns_[i]];
        const bool given = columns_[i] < cells_ && cell.end > cell.start;
        records.set(first + i, given ? cell.start : 0, given ? cell.end : 0,
                    given ? kString : kNull);
      }
      records.close(at_ - origin, all_valid || is_utf8({start, at_}) ? status : kUnsure);
    }
  }

 private:
  struct Cell {
    bool needed = false;
    int64_t start = 0, end = 0;
  };

  Status record() {
    bool empty = true, unsure = false;
    for (cells_ = 0;; ++at_) {
      while (at_ < end_ && *at_ == ' ') ++at_;
      Span text{at_, at_};
      const bool quoted = at_ < end_ && *at_ == '"' && read_quoted(text, unsure);
      if (!quoted) {
        text.end = at_ = find_cell_end(at_);
        while (text.size() && text.end[-1] == ' ') --text.end;
      }
      empty &= !text.size();
      if (cells_ >= wanted_.size()) {
        unsure |= text.size() > 0;
      } else if (Cell& cell = wanted_[cells_]; cell.needed) {
        cell.start = to_ - output_;
        to_ = quoted ? unquote(text, to_) : std::copy(text.begin, text.end, to_);
        cell.end = to_ - output_;
      }
      ++cells_;
      if (at_ == end_ || *at_ == '\r' || *at_ == '\n') break;
    }
    at_ += at_ < end_ && *at_ == '\r';
    at_ += at_ < end_ && *at_ == '\n';
    return unsure ? kUnsure : empty ? kEmptyLine : kRead;
  }

  // Moves past a well-formed quoted cell, and gives what is between its quotes.
  bool read_quoted(Span& text, bool& unsure) {
    const uint8_t* close = at_ + 1;
    while ((close = find(close, [](const Block& block) { return block.equal('"'); })) + 1 < end_ &&
           close[1] == '"')
      close += 2;
    const uint8_t* after = close + (close < end_);
    while (after < end_ && *after == ' ') ++after;
    open_quote_ |= after == end_;
    if (close < end_ &&
        (after == end_ || *after == separator_ || *after == '\r' || *after == '\n')) {
      text = {at_ + 1, close};
      at_ = after;
      return true;
    }
    auto ends_line = [](uint8_t byte) { return byte == '\r' || byte == '\n'; };
    unsure |= separator_ != '\t' && (close == end_ || std::any_of(at_, close, ends_line));
    return false;
  }

  static uint8_t* unquote(Span text, uint8_t* to) {
    for (const uint8_t* from = text.begin; from < text.end;) {
      const Block block = Block::at(from, text.end);
      block.store(to);
      if (const uint64_t quotes = block.equal('"')) {
        to += first_bit(quotes) + 1, from += first_bit(quotes) + 2;
      } else {
        to += std::min<size_t>(kBlock, text.end - from), from += kBlock;
      }
    }
    return to;
  }

  const uint8_t* find_cell_end(const uint8_t* from) const {
    return find(from, [this](const Block& block) {
      return block.equal(separator_) | block.equal('\r') | block.equal('\n');
    });
  }

  template <class Test>
  const uint8_t* find(const uint8_t* from, Test test) const {
    for (; from < end_; from += kBlock)
      if (const uint64_t hits = test(Block::at(from, end_)))
        return std::min(from + first_bit(hits), end_);
    return end_;
  }

  const uint8_t separator_;
  const std::vector<size_t>& columns_;
  std::vector<Cell> wanted_;
  uint8_t* const output_;
  uint8_t* to_;
  const uint8_t *at_ = nullptr, *end_ = nullptr;
  size_t cells_ = 0;
  bool open_quote_ = false;
};

}  // namespace lsh
