#include "unseen/formats/image.h"

#include <ATen/ops/from_blob.h>
#include <vips/vips.h>

#include <regex>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"

namespace unseen {
namespace {

constexpr size_t largest_file = 1'000'000'000;
constexpr int64_t most_pixels = 300'000'000;

template <class T>
using Owned = std::unique_ptr<T, decltype(&g_object_unref)>;

void start_vips() {
  [[maybe_unused]] static const bool started = [] {
    if (VIPS_INIT("unseen") != 0) throw std::runtime_error("libvips could not start");
    vips_cache_set_max(0);
    g_log_set_handler(
        "VIPS", G_LOG_LEVEL_WARNING, [](const gchar*, GLogLevelFlags, const gchar*, gpointer) {}, nullptr);
    return true;
  }();
}

/// Refuses all but raster formats. libvips would also render documents, and hand anything else to ImageMagick, which
/// we need only for BMP and PNM.
std::string raster_format(const fs::path& path, std::string_view bytes, const char* loader) {
  std::cmatch name;
  static const std::regex loader_name("VipsForeignLoad(?:Ns)?([A-Za-z]+?)[0-9]?Buffer");
  std::string format = loader != nullptr && std::regex_match(loader, name, loader_name) ? folded(name.str(1)) : "";
  if (format == "uhdr") format = "jpeg";
  if (format == "magick" || (loader == nullptr && decode_bitmap != nullptr && bytes.size() > 1))
    format = bytes.starts_with("BM") ? "bmp" : bytes[0] == 'P' && isdigit(bytes[1]) ? "pnm" : "";
  if (contains(Strings{"jpeg", "png", "webp", "tiff", "gif", "bmp", "pnm", "heif", "jxl"}, format)) return format;
  vips_error_clear();
  throw Error(path,
              bytes.empty()    ? "the file is empty"
              : format.empty() ? "its content is not an image in a supported format"
                               : sformat("its content is {}, which is not a supported image format", format),
              "save it as JPEG, PNG, WebP, TIFF or BMP");
}

/// Pillow's conversion, which uses no colour profile.
at::Tensor cmyk_to_rgb(const at::Tensor& inks) {
  const at::Tensor paper = inks.narrow(2, 3, 1).bitwise_not().to(at::kInt);
  return (paper - (inks.narrow(2, 0, 3) * paper + 127).div_(255, "floor")).to(at::kByte);
}

at::Tensor turn_upright(at::Tensor pixels, int orientation) {
  if (orientation >= 5) pixels = pixels.transpose(0, 1);
  if (contains(std::array{2, 3, 6, 7}, orientation)) pixels = pixels.flip(1);
  if (contains(std::array{3, 4, 7, 8}, orientation)) pixels = pixels.flip(0);
  return pixels;
}

/// `save` is given the image, and where to put its bytes and their number.
template <class Save>
std::string encode(const at::Tensor& pixels, Save save) {
  start_vips();
  const at::Tensor plain = pixels.contiguous();
  const Owned<VipsImage> image(
      vips_image_new_from_memory(plain.data_ptr(), plain.nbytes(), static_cast<int>(plain.size(1)),
                                 static_cast<int>(plain.size(0)), 3, VIPS_FORMAT_UCHAR),
      g_object_unref);
  void* bytes = nullptr;
  size_t size = 0;
  if (!image || save(image.get(), &bytes, &size) != 0) throw std::runtime_error(vips_error_buffer());
  const std::unique_ptr<void, decltype(&g_free)> owner(bytes, g_free);
  return {static_cast<const char*>(bytes), size};
}

}  // namespace

void require_few_pixels(int64_t height, int64_t width, const std::string& where) {
  if (height * width <= most_pixels) return;
  throw Error(where, sformat("it is {} x {} pixels; the limit is {} in all", width, height, with_commas(most_pixels)),
              "shrink it, or cut it into tiles");
}

bool has_image_extension(std::string_view name) {
  static const Strings extensions =
      split("jpg jpeg jpe jfif png webp tif tiff bmp gif ppm pgm pbm pnm heic heif avif jxl", ' ');
  return contains(extensions, extension_of(name));
}

StoredImage read_image(const fs::path& path, bool upright) { return {path, read_file(path, largest_file), upright}; }

std::string StoredImage::digest() const {
  if (!pixels.defined()) return sha256(sha256(bytes) + (upright ? " upright" : ""));
  return sha256(c10::str(sha256(bytes_of(pixels.contiguous())), pixels.sizes(), pixels.scalar_type()));
}

Image StoredImage::decode() const {
  if (pixels.defined()) return {pixels};
  start_vips();
  const char* loader = bytes.empty() ? nullptr : vips_foreign_find_load_buffer(bytes.data(), bytes.size());
  // libvips's own PNM loader ignores the file's largest value.
  if (loader != nullptr && std::string_view(loader).starts_with("VipsForeignLoadPpm")) loader = nullptr;
  const std::string format = raster_format(path, bytes, loader);
  constexpr size_t bmp_header_size = 14;  // Offsets of those fields.
  constexpr size_t bmp_depth = 28;
  if (format == "bmp" && bytes.size() > bmp_depth && bytes[bmp_depth] == 16 && bytes[bmp_header_size] >= 16) {
    throw Error(path, "it is a BMP of 16 bits a pixel, whose colours some ImageMagick releases get wrong",
                "save it as PNG");
  }
  const auto damaged = [&] {
    vips_error_clear();  // One buffer serves all threads, so its text may be about another file.
    return Error(path, sformat("its {} data is cut short or damaged", format), "replace or remove the file");
  };
  if (loader == nullptr) {
    const at::Tensor bitmap = decode_bitmap(bytes);
    if (!bitmap.defined()) throw damaged();
    return {bitmap};
  }
  const Owned<VipsImage> file(
      vips_image_new_from_buffer(bytes.data(), bytes.size(), "", "access", VIPS_ACCESS_SEQUENTIAL, "fail_on",
                                 VIPS_FAIL_ON_ERROR, nullptr),
      g_object_unref);
  if (!file) throw damaged();
  const int64_t height = file->Ysize;
  const int64_t width = file->Xsize;
  const int64_t bands = file->Bands;
  require_few_pixels(height, width, path);
  const bool deep = file->BandFmt == VIPS_FORMAT_USHORT;
  const bool cmyk = file->Type == VIPS_INTERPRETATION_CMYK;
  const int64_t colours = cmyk ? 4 : bands < 3 ? 1 : 3;
  if ((!deep && file->BandFmt != VIPS_FORMAT_UCHAR) || file->Coding != VIPS_CODING_NONE || bands > colours + 1) {
    throw Error(path, "its pixels are not 8- or 16-bit grey, RGB or CMYK", "convert it to 8-bit RGB");
  }

  // Asking for one region decodes on this thread, where writing the image out would start others.
  const Owned<VipsRegion> region(vips_region_new(file.get()), g_object_unref);
  const VipsRect whole = {0, 0, file->Xsize, file->Ysize};
  if (!region || vips_region_prepare(region.get(), &whole) != 0) throw damaged();
  const int64_t step = deep ? 2 : 1;
  const auto bytes_at = [&](int64_t offset) {
    return at::from_blob(region->data + offset, {height, width, colours}, {region->bpl, bands * step, step}, at::kByte);
  };
  at::Tensor rgb = bytes_at(step - 1);  // Of a 16-bit sample, the high byte.
  rgb = cmyk ? cmyk_to_rgb(rgb) : rgb.expand({-1, -1, 3});

  Image image;
  const int orientation = upright ? vips_image_get_orientation(file.get()) : 1;
  image.pixels = turn_upright(rgb, orientation).clone(at::MemoryFormat::Contiguous);
  if (deep && colours == 1) {
    image.depth = image.pixels.clone();
    image.depth.select(2, 1).copy_(turn_upright(bytes_at(0), orientation).squeeze(2));
    image.depth.select(2, 2).zero_();
  }
  if (deep) image.changes.emplace_back("16-bit samples scaled to 8 bits");
  if (bands > colours) image.changes.emplace_back("transparency dropped");
  if (orientation > 1) image.changes.emplace_back("turned upright as the EXIF tag asks");
  return image;
}

std::string encode_jpeg(const at::Tensor& pixels, int quality) {
  return encode(pixels, [=](VipsImage* image, void** bytes, size_t* size) {
    return vips_jpegsave_buffer(image, bytes, size, "Q", quality, "strip", true, nullptr);
  });
}

std::string encode_png(const at::Tensor& pixels, bool smallest) {
  return encode(pixels, [smallest](VipsImage* image, void** bytes, size_t* size) {
    return vips_pngsave_buffer(image, bytes, size, "compression", smallest ? 9 : 1, "filter",
                               smallest ? VIPS_FOREIGN_PNG_FILTER_ALL : VIPS_FOREIGN_PNG_FILTER_NONE, "strip", true,
                               nullptr);
  });
}

}  // namespace unseen
