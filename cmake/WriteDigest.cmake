# Run by embed_digest, with `name`, `source` and `files`.
foreach(file IN LISTS files)
  file(SHA256 ${file} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE ${source} "#include \"unseen/core/embedded.h\"
const std::string_view unseen::embedded::${name} = \"${digest}\";
")
