#include "unseen/formats/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <utility>

#include "unseen/core/interrupt.h"

namespace unseen {

std::map<std::string, Mapping> read_archive(const fs::path& path,
                                            const std::function<bool(const std::string&)>& wanted) {
  const File file(path, O_RDONLY);
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  archive_read_support_format_zip_seekable(reader.get());
  archive_read_support_format_tar(reader.get());
  if (archive_read_open_fd(reader.get(), file.descriptor(), 1 << 20) != ARCHIVE_OK) throw damaged_file(path);

  std::map<std::string, Mapping> members;
  double total = 0;
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(reader.get(), &entry);
    if (status == ARCHIVE_EOF) return members;
    const char* name = status >= ARCHIVE_WARN ? archive_entry_pathname(entry) : nullptr;
    if (name == nullptr || archive_entry_size(entry) < 0) throw damaged_file(path);
    if (!wanted(name)) continue;
    total += static_cast<double>(archive_entry_size(entry));
    require_unpackable(path, total);
    const Mapping& member = members[name] = allocate_bytes(archive_entry_size(entry));
    constexpr size_t step = 16 << 20;
    for (size_t done = 0; done < member.size; done += step) {
      check_interrupt();
      const size_t count = std::min(step, member.size - done);
      if (std::cmp_not_equal(archive_read_data(reader.get(), member.data.get() + done, count), count))
        throw damaged_file(path);
    }
    if (char beyond = 0; archive_read_data(reader.get(), &beyond, 1) != 0) throw damaged_file(path);  // Checks the CRC.
  }
}

}  // namespace unseen
