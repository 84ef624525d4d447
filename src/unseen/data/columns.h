#pragma once

#include "unseen/data/listing.h"
#include "unseen/formats/table.h"

/// How people name the columns of a table of images, and how they spell its labels.
namespace unseen {

// What such columns are called, the likeliest name first.
inline const Strings path_names =
    split("path,filepath,imagepath,imgpath,filename,file,imagefile,image,img,imagename", ',');
inline const Strings label_column_names = split("label,class,classname,labels,category,target", ',');

struct Columns {
  size_t path = 0;
  size_t label = 1;
  size_t split = absent;
  size_t group = absent;
  size_t count = 2;
  bool named = false;
};

Columns find_columns(const Strings& header, const DataOptions& options);

/// Gives the labels that share a `label_key` their commonest spelling.
void unify_spellings(Listing& listing);

}  // namespace unseen
